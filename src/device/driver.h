/* All that convd asks of a GPU. Only cuda/ knows how it is done. */
#ifndef CONVD_DEVICE_DRIVER_H
#define CONVD_DEVICE_DRIVER_H

#include "device/elements/task.h"
#include "kernels/conv/conv.h"

/* A queue of commands, with the buffer through which its copies pass. One thread at a time uses a
 * lane. Lanes run side by side, so one's copies overlap another's kernels. */
typedef struct lane lane;

#define LANE_COPY_BYTES (2 * MIB)

/* A convolution as a library takes it: dense tensors in the order of their grids, and the same
 * padding on both sides. Arrays are filled from their start, and zero after that. It has no padding
 * between members, for memcmp. */
typedef struct {
    conv_pass pass;
    dtype dtype;
    int axes; /* 2 or 3. */
    int groups;
    int input[IMAGE_RANK], weight[IMAGE_RANK], output[IMAGE_RANK];
    int pad[AXES], stride[AXES], dilation[AXES];
} library_conv;

enum { MAX_LIBRARY_ALGORITHMS = 4 };

/* Best first. The workspace is enough for each. */
typedef struct {
    int count, algorithms[MAX_LIBRARY_ALGORITHMS];
    size_t workspace_bytes;
} library_choice;

/* c = alpha * a * b, on row-major matrices. `c` is dense. */
typedef struct {
    dtype dtype;
    int batch, rows, columns, depth;
    int a_row, b_row; /* From one row to the next, as each is stored. */
    bool a_transposed, b_transposed;
    bool accumulates; /* Adds to what `c` holds. */
    double alpha;
    int64_t a_stride, b_stride; /* From one matrix to the next. */
    const void *a, *b;
    void *c;
} library_matmul;

typedef enum {
    LANE_DONE,
    LANE_REFUSED, /* A command failed, and the device is still of use. */
    LANE_LOST     /* The device is of no more use to this process. */
} lane_outcome;

typedef struct {
    /* The detail of an error says whether the driver or the GPU is missing. */
    bool (*open)(int index, size_t *free_bytes, error *err);
    void *(*allocate)(size_t bytes, error *err);
    void (*release)(void *memory);
    lane *(*open_lane)(error *err);
    void (*close_lane)(lane *queue);

    /* Deterministic algorithms that only sum products, in full precision, by shapes alone. */
    library_choice (*choose)(lane *queue, const library_conv *conv);

    /* Commands. After one fails, the rest do nothing until `finish`. A copy has at most
     * LANE_COPY_BYTES, and is done when it returns. */
    void (*upload)(lane *queue, void *device, const void *host, size_t bytes);
    void (*download)(lane *queue, void *host, const void *device, size_t bytes);
    void (*compute)(lane *queue, const element_task *task);
    /* False if the library declines every algorithm, which is no failure of the lane. */
    bool (*convolve)(lane *queue, const library_conv *conv, const library_choice *choice,
                     const conv_operands *operands, void *scratch);
    void (*multiply)(lane *queue, const library_matmul *product);

    /* Waits for the commands. */
    lane_outcome (*finish)(lane *queue, error *err);
} device_driver;

/* NULL in a build without one. */
extern const device_driver *const gpu_driver;

#endif
