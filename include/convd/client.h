/* libconvd: runs convolution and pooling on a convd daemon.
 *
 * A client serves one thread at a time, and keeps its connection open between calls. A job is not
 * changed by running it, so several clients may share one. */
#ifndef CONVD_CLIENT_H
#define CONVD_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct convd_client convd_client;
typedef struct convd_job convd_job;
typedef struct convd_result convd_result;

typedef enum {
    CONVD_OK,
    CONVD_REFUSED,   /* The daemon answered with an error. */
    CONVD_TRANSPORT, /* There was no answer, or it was cut short or made no sense. */
    CONVD_INVALID,   /* The client or the job was given a bad argument. Nothing was sent. */
    CONVD_CANCELLED, /* A callback returned nonzero. */
    CONVD_NO_MEMORY
} convd_status;

/* The texts are never NULL. All but `detail` are 0 or empty unless the daemon gave them. */
typedef struct {
    int http_status;
    const char *code;  /* Such as "invalid_shape". */
    const char *field; /* Such as "inputs.weight". */
    const char *detail;
} convd_error;

typedef enum {
    CONVD_ANY_DTYPE, /* Only in a plan. */
    CONVD_FLOAT16,
    CONVD_BFLOAT16,
    CONVD_FLOAT32,
    CONVD_FLOAT64,
    CONVD_BOOL,
    CONVD_UINT8,
    CONVD_INT8,
    CONVD_UINT16,
    CONVD_INT16,
    CONVD_UINT32,
    CONVD_INT32,
    CONVD_UINT64,
    CONVD_INT64
} convd_dtype;

enum { CONVD_MAX_RANK = 8 };

typedef struct {
    const char *name;
    convd_dtype dtype;
    int rank;
    int64_t shape[CONVD_MAX_RANK];
    const void *data; /* Row-major. A plan needs none. */
} convd_tensor;

const char *convd_version(void);

/* The number of values that the shape holds. */
size_t convd_tensor_count(const convd_tensor *tensor);

/* Clients */

/* `url` is http://HOST:PORT, https://HOST:PORT or unix:PATH. NULL stands for $CONVD_URL or else
 * http://127.0.0.1:2668, and for $CONVD_TOKEN. Returns NULL only if memory runs out. */
convd_client *convd_client_create(const char *url, const char *token);
void convd_client_free(convd_client *client);

/* Why the client's last call failed. Valid until its next. */
const convd_error *convd_client_error(const convd_client *client);

/* Certificates to trust in place of the system's. The default is $CONVD_CA_FILE. */
void convd_client_set_ca_file(convd_client *client, const char *path);

/* How often a 503 is retried, after the wait that Retry-After asks for. The default is 5. */
void convd_client_set_retries(convd_client *client, int retries);

/* The longest that one attempt may take. The default, 0, sets no limit. */
void convd_client_set_timeout(convd_client *client, double seconds);

/* In bytes. A total is 0 while it is unknown. */
typedef struct {
    uint64_t sent, send_total, received, receive_total;
} convd_progress;

/* Called as bytes move, and about once a second while none do. Every callback returns 0 to go on,
 * or nonzero to cancel. */
typedef int convd_progress_callback(void *context, const convd_progress *progress);
void convd_client_set_progress(convd_client *client, convd_progress_callback *callback,
                               void *context);

/* Jobs: named tensors plus params. A bad argument here fails the call that sends the job. */

/* NULL if memory runs out. */
convd_job *convd_job_create(void);
void convd_job_free(convd_job *job);

/* Copies all but the data, which is read each time that the job is sent. */
void convd_job_add(convd_job *job, const convd_tensor *tensor);

/* An input that the daemon decodes: an image, a sound, a text matrix, JSON, .npy or .npz. The bytes
 * decide which it is. They are not copied, and a plan sends them too. */
void convd_job_add_file(convd_job *job, const char *name, const void *bytes, size_t size);

/* Sets a param ("stride", "2,1"), an input from a bundle ("weight", "net/conv1.weight"), or one of
 * the request's own keys, such as "timeout" or "quality", as a query string would. On a graph or a
 * model, ("gradients", "x,*") adds grad_x and the weights' gradients to the result, and ("loss",
 * "cross_entropy") says of what. */
void convd_job_set(convd_job *job, const char *name, const char *value);

/* Both take the text of a JSON object. */
void convd_job_set_params(convd_job *job, const char *json);
void convd_job_set_graph(convd_job *job, const char *json);

/* Running. A target is an op ("conv2d"), the job's own graph ("graph"), or a stored model
 * ("graph/NAME"). */

/* `*result` is NULL on failure. */
convd_status convd_run(convd_client *client, const char *target, const convd_job *job,
                       convd_result **result);

size_t convd_result_count(const convd_result *result);
/* Both give NULL if there is no such tensor. The data is aligned for its dtype. */
const convd_tensor *convd_result_at(const convd_result *result, size_t index);
const convd_tensor *convd_result_find(const convd_result *result, const char *name);
/* The daemon's compute time. It is known if the job set "stream" to "false", and else may be -1. */
double convd_result_compute_seconds(const convd_result *result);
/* A fetched model's graph, as convd_job_set_graph takes it; NULL for any other result. */
const char *convd_result_graph(const convd_result *result);
/* Each step's kernel and time, as JSON, if the job set "profile" to "true"; else NULL. */
const char *convd_result_profile(const convd_result *result);
void convd_result_free(convd_result *result);

/* Gets `count` aligned values, from the flat index `first` on. `output` has no data of its own. An
 * empty output gets one call, with none. */
typedef int convd_values_callback(void *context, const convd_tensor *output, size_t first,
                                  size_t count, const void *values);

/* Hands the outputs over in order as they arrive, in constant memory. Only CONVD_OK says that they
 * were whole. */
convd_status convd_stream(convd_client *client, const char *target, const convd_job *job,
                          convd_values_callback *callback, void *context);

typedef enum {
    CONVD_SAFETENSORS,
    CONVD_JSON,
    CONVD_NPY,
    CONVD_JPEG,
    CONVD_PNG,
    CONVD_TIFF,
    CONVD_WAV,
    CONVD_FLAC,
    CONVD_CSV,
    CONVD_NPZ
} convd_format;
typedef int convd_bytes_callback(void *context, const void *bytes, size_t size);

/* The same, as the bytes of a file. */
convd_status convd_download(convd_client *client, const char *target, const convd_job *job,
                            convd_format format, convd_bytes_callback *callback, void *context);

/* How many samples were clipped in the image or the sound that the client's last call gave. */
uint64_t convd_client_clipped(const convd_client *client);

/* Bundles: tensors that stay in the daemon. An ONNX file, or one with a graph, is a model. */

/* The files that go with a model are added by convd_job_add_file: its "config", an ONNX or
 * safetensors "model", and external data under the names by which that refers to it. */
convd_status convd_bundle_put(convd_client *client, const char *name, const convd_job *contents);
/* Stores an ONNX file, a safetensors checkpoint or a JSON job, as it is. */
convd_status convd_bundle_upload(convd_client *client, const char *name, const void *file,
                                 size_t size);
convd_status convd_bundle_get(convd_client *client, const char *name, convd_result **result);
/* Gives the bundle's file, which is safetensors or ONNX. */
convd_status convd_bundle_download(convd_client *client, const char *name,
                                   convd_bytes_callback *callback, void *context);
/* Always gives safetensors: of an ONNX model, its initializers. */
convd_status convd_bundle_download_tensors(convd_client *client, const char *name,
                                           convd_bytes_callback *callback, void *context);
convd_status convd_bundle_delete(convd_client *client, const char *name);

/* Questions. Each sets `*json` to the daemon's answer, for the caller to free(), or to NULL. */

/* Sends the job's shapes and files, and none of its tensors' data. */
convd_status convd_plan(convd_client *client, const char *target, const convd_job *job,
                        char **json);
/* Describes one op, or with NULL all of them. */
convd_status convd_ops(convd_client *client, const char *op, char **json);
convd_status convd_bundle_list(convd_client *client, char **json);
/* A model's inputs, outputs, tensors and config. */
convd_status convd_model_describe(convd_client *client, const char *name, char **json);
convd_status convd_info(convd_client *client, char **json);

/* CONVD_OK if the daemon takes jobs. It is asked only once. */
convd_status convd_ready(convd_client *client);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
