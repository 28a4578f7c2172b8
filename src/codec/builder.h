/* What each format's parser uses to fill a message. All of these set `err` when they fail. */
#ifndef CONVD_CODEC_BUILDER_H
#define CONVD_CODEC_BUILDER_H

#include "base/buffer.h"
#include "codec/message.h"
#include "codec/slice.h"

void builder_begin(message *out, span body, const message_options *options);

/* Counts memory that the message is about to hold. */
bool builder_account(message *out, size_t bytes, error *err);

/* Memory that lives as long as the message, aligned for any value. */
void *builder_allocate(message *out, size_t bytes, error *err);

/* A buffer for use while the message is read, for the caller to release. */
bool builder_acquire(message *out, buffer *room, size_t bytes, error *err);

/* Counts a file of `stored` bytes as the `decoded` ones that it holds, against the body's limit. */
bool builder_expand(message *out, size_t stored, size_t decoded, error *err);

/* A terminated copy. */
char *builder_copy_text(message *out, span text, error *err);

/* An empty tensor with a copy of `name`. The pointer is good until the next is added. */
wire_tensor *builder_add_tensor(message *out, span name, size_t position, error *err);
/* The same for a file's. With a NULL `name`, the message `is_unnamed`. */
wire_tensor *builder_add_file_tensor(message *out, const char *name, size_t position, error *err);
bool builder_add_null(message *out, span name, error *err);

/* Refuses a repeated name, and prepares for message_find. */
bool builder_finish(message *out, error *err);

/* Says that `err` is about a tensor, unless it already names a field. Returns false. */
bool blame_tensor(const char *name, error *err);

/* Whether some op has an input of this name, and none a param. */
bool is_input_name(const char *name);

/* Whether NAME=TEXT gives an op a tensor, rather than a param. */
bool is_input_value(const char *name, span text);

#endif
