/* A model's config: how an image file becomes an input, and what an output's scores mean. It is a
 * message's `config`, which may be NULL. */
#ifndef CONVD_GRAPH_CONFIG_H
#define CONVD_GRAPH_CONFIG_H

#include <jansson.h>

#include "base/error.h"
#include "tensor/shape.h"

enum { MAX_CONFIG_CHANNELS = 16, MAX_CONFIG_SIDE = 1 << 16 };

typedef enum { CHANNELS_AS_NEEDED, CHANNELS_RGB, CHANNELS_BGR, CHANNELS_GREY } channel_order;

/* One number for all channels, or one for each. */
typedef struct {
    int count; /* 0 if it is not given. */
    double items[MAX_CONFIG_CHANNELS];
} channel_numbers;

/* In the order in which they apply. What is not given is zero. */
typedef struct {
    channel_order channels;
    int64_t resize[2]; /* Height and width; or the shorter side, and 0. */
    bool bicubic;
    int64_t crop[2]; /* Height and width. */
    double scale;    /* What the samples are multiplied by. */
    channel_numbers mean, std;
} input_config;

typedef struct {
    bool softmax;
    const json_t *labels; /* A list of strings, or NULL. */
} output_config;

/* Checks a config against its model's signature: see model.h. */
bool config_check(const json_t *config, const json_t *signature, error *err);

/* These two are for a config that has been checked. The first is false if there is no entry. */
bool config_of_input(const json_t *config, const char *name, input_config *out);
output_config config_of_output(const json_t *config, const char *name);

/* An output as scores: the first of several axes is the batch, and the rest are classes. */
typedef struct {
    int64_t items, classes;
} score_layout;

score_layout score_layout_of(const shape *of);

/* Refuses more labels than classes: they are another model's, or start with a background. */
bool config_check_labels(const output_config *of, const char *name, int64_t classes, error *err);

#endif
