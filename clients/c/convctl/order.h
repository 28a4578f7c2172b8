/* A job as the command line describes it. */
#ifndef CONVCTL_ORDER_H
#define CONVCTL_ORDER_H

#include "convctl/command.h"
#include "convctl/image.h"
#include "convctl/input_file.h"

typedef struct order_input {
    struct order_input *next;
    wire_tensor tensor;
    wire_tensor pixels; /* Of an image, as its file has them; else of rank 0. */
} order_input;

/* A picture that the job works on, as opposed to a filter that was drawn as one. */
bool order_is_source_image(const order_input *input);

typedef enum { ALPHA_UNDECIDED, ALPHA_IS_CARRIED, ALPHA_IS_CHANNEL } alpha_role;

typedef struct {
    const char *target; /* As convd_run takes it; NULL for a bundle's contents. */
    bool is_op;
    order_input *inputs, *last_input;
    json_t *names;  /* All that the inputs and pairs have taken. */
    json_t *pairs;  /* NAME=VALUE, for the query string. */
    json_t *params; /* From files. A pair overrides one. */
    const json_t *graph;
    const input_file *last_file; /* Of those given whole. */
    image_style images;          /* How the job's PNG files are laid out, and how deep they are. */
    alpha_role alpha;            /* Decided by the time that there is a plan or a job. */
    convd_job *job;              /* The last that was made of it. */
} order;

/* Reads "OP ARGUMENT...", or "graph" and what order_for_graph reads. */
order *order_for_target(char **words);
/* Reads "FILE|MODEL ARGUMENT...". */
order *order_for_graph(char **words);
/* Reads "ARGUMENT...". */
order *order_for_bundle(char **words);

/* Whether it has the param, from a pair or a file. */
bool order_has(const order *self, const char *param);
/* NULL unless it is given as text. */
const char *order_text(const order *self, const char *param);
bool order_is_channels_last(const order *self);
/* NULL for a stored tensor, which is a pair. */
const order_input *order_find_input(const order *self, const char *name);
void order_set(order *self, const char *param, const char *value);

/* Makes the images' tensors anew. */
void order_set_alpha(order *self, alpha_role role);

/* Has an op compute the named outputs, unless the order itself says which it wants. */
void order_ask_for(order *self, const char *const *outputs, size_t count);

/* `type`, or float64 if the order names no dtype and `type` would round one of its integers. */
dtype order_widen_for_integers(const order *self, dtype type);

/* The daemon's plan, as text to free. */
char *order_plan(order *self, convd_client *client);

/* The job with its values. With `invent`, an input that has only a shape gets random ones. */
const convd_job *order_job(order *self, convd_client *client, bool invent);

/* Cuts NAME=VALUE in two. The name is NULL if there is none, or it would be a folder's. */
typedef struct {
    const char *name, *value;
} assignment;

assignment split_assignment(const char *word);

#endif
