/* A plain convolution with a planted bug, for `convctl check` to find. -DFIXED takes the bug out.
 *
 *     cc -O2 -o kernel example_kernel.c
 *     convctl cases conv2d --format raw -o cases
 *     convctl check cases -- ./kernel
 *
 * To test your own kernel, call it in place of conv2d below. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    long input[4], weight[4], output[4], bias[1]; /* Shapes. The bias's is 0 if there is none. */
    long stride[2], dilation[2], groups[1];
    long padding[4]; /* Top, bottom, left and right. */
} layer;

/* One channel's share of one output. */
static float window_sum(const layer *l, const float *plane, const float *filter, long y, long x) {
    long height = l->input[2], width = l->input[3], top = l->padding[0];
#ifdef FIXED
    long left = l->padding[2];
#else
    long left = (l->padding[2] + l->padding[3]) / 2; /* The bug: the two sides may differ. */
#endif
    float sum = 0;
    for (long i = 0; i < l->weight[2]; i++) {
        for (long j = 0; j < l->weight[3]; j++) {
            long row = y * l->stride[0] + i * l->dilation[0] - top;
            long column = x * l->stride[1] + j * l->dilation[1] - left;
            if (row >= 0 && row < height && column >= 0 && column < width)
                sum += plane[row * width + column] * filter[i * l->weight[3] + j];
        }
    }
    return sum;
}

static void conv2d(const layer *l, const float *input, const float *weight, const float *bias,
                   float *output) {
    long plane = l->input[2] * l->input[3], taps = l->weight[2] * l->weight[3];
    long filters = l->output[1], channels = l->weight[1];
    for (long map = 0; map < l->output[0] * filters; map++) {
        long item = map / filters, filter = map % filters;
        long first = item * l->input[1] + filter / (filters / l->groups[0]) * channels;
        for (long at = 0; at < l->output[2] * l->output[3]; at++) {
            float sum = 0;
            for (long c = 0; c < channels; c++)
                sum += window_sum(l, input + (first + c) * plane,
                                  weight + (filter * channels + c) * taps, at / l->output[3],
                                  at % l->output[3]);
            *output++ = bias ? sum + bias[filter] : sum;
        }
    }
}

static void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    require(file != NULL, path);
    return file;
}

/* Each line of case.txt is a name and its numbers. Without that line, they stay as they are. */
static void read_numbers(const char *folder, const char *name, long *numbers, int count) {
    FILE *file = open_in(folder, "case.txt", "r");
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *rest = line + strcspn(line, " ");
        if (*rest)
            *rest++ = '\0';
        for (int i = 0; i < count && strcmp(line, name) == 0; i++)
            numbers[i] = strtol(rest, &rest, 10);
    }
    fclose(file);
}

static size_t elements(const long shape[4]) {
    return (size_t)(shape[0] * shape[1] * shape[2] * shape[3]);
}

static float *new_floats(size_t count) {
    float *values = calloc(count + 1, sizeof *values);
    require(values != NULL, "calloc");
    return values;
}

static float *read_floats(const char *folder, const char *name, size_t count) {
    FILE *file = open_in(folder, name, "rb");
    float *values = new_floats(count);
    require(fread(values, sizeof *values, count, file) == count, name);
    fclose(file);
    return values;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s CASE_DIR RESULT_DIR\n", argv[0]);
        return EXIT_FAILURE;
    }
    layer l = {.groups = {1}};
#define READ(name) read_numbers(argv[1], #name, l.name, sizeof l.name / sizeof(long))
    READ(input), READ(weight), READ(output), READ(bias);
    READ(stride), READ(dilation), READ(groups), READ(padding);
    float *input = read_floats(argv[1], "input.bin", elements(l.input));
    float *weight = read_floats(argv[1], "weight.bin", elements(l.weight));
    float *bias = l.bias[0] ? read_floats(argv[1], "bias.bin", (size_t)l.bias[0]) : NULL;
    float *output = new_floats(elements(l.output));

    conv2d(&l, input, weight, bias, output);

    FILE *file = open_in(argv[2], "output.bin", "wb");
    fwrite(output, sizeof *output, elements(l.output), file);
    require(fclose(file) == 0, "output.bin");
    free(input), free(weight), free(bias), free(output);
    return EXIT_SUCCESS;
}
