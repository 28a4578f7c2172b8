/* Inputs and outputs that several ops declare alike. Each example is a shape, as op_port has it. */
#ifndef CONVD_OPS_FAMILY_PORTS_H
#define CONVD_OPS_FAMILY_PORTS_H

#define ABOUT_IMAGE "[batch, channels, spatial...]; the batch, or both, may be left out."
#define ABOUT_GRAD_OUTPUT "The gradient of the forward op's output."
#define ABOUT_GRAD_INPUT "The gradient of the forward op's input."

#define IMAGE_INPUT(shape) \
    { "input", ABOUT_IMAGE, .layouts = LAYOUT_IMAGE, .example = (shape) }
#define IMAGE_OUTPUT \
    { .name = "output", .about = "The result, in the input's layout.", .layouts = LAYOUT_IMAGE }
#define GRAD_OUTPUT_INPUT(shape) \
    { "grad_output", ABOUT_GRAD_OUTPUT, .example = (shape) }
#define FORWARD_INPUT_AGAIN(shape) \
    { "input", "The forward op's input.", .optional = true, .example = (shape) }
#define GRAD_INPUT_OUTPUT \
    { .name = "grad_input", .about = ABOUT_GRAD_INPUT }
#define IMAGE_GRAD_OUTPUT(shape) \
    { "grad_output", ABOUT_GRAD_OUTPUT, .layouts = LAYOUT_IMAGE, .example = (shape) }
#define IMAGE_GRAD_INPUT \
    { .name = "grad_input", .about = ABOUT_GRAD_INPUT, .layouts = LAYOUT_IMAGE }
/* For a kernel that counts through an image's pixels in one run. */
#define DENSE_IMAGE(port_name, about_text, shape) \
    { port_name, about_text, .layouts = LAYOUT_CHANNELS_LAST, .example = (shape) }

#endif
