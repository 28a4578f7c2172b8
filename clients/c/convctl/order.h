/* A job as the command line describes it. */
#ifndef CONVCTL_ORDER_H
#define CONVCTL_ORDER_H

#include "convctl/command.h"
#include "convctl/input_file.h"

typedef struct order_input {
    struct order_input *next;
    wire_tensor tensor;
    span file; /* The bytes that it was read from, if they hold nothing else. */
} order_input;

typedef struct {
    const char *target; /* As convd_run takes it; NULL for a bundle's contents. */
    bool is_op;
    order_input *inputs, *last_input;
    json_t *names;  /* All that the inputs and pairs have taken. */
    json_t *pairs;  /* NAME=VALUE, for the query string. */
    json_t *params; /* From files. A pair overrides one. */
    const json_t *graph;
    const input_file *last_file; /* Of those given whole. */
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

/* The same order, with pairs and params of its own to change. */
order order_copy(const order *self);
void order_release(order *copy);

/* Whether an input is an image or a sound, for the daemon to decode. */
bool order_has_samples(const order *self);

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
