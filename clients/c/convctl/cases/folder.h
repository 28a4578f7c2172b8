/* A folder of cases: index.json, and for each case a folder of tensors. */
#ifndef CONVCTL_CASES_FOLDER_H
#define CONVCTL_CASES_FOLDER_H

#include <jansson.h>

#include "tensor/shape.h"

/* A file holds .npy, or if it is raw only the little-endian values. */
const char *folder_tensor_path(const char *folder, const char *prefix, const char *name,
                               bool is_raw);

/* These files go again if the command fails. */
void folder_write_tensor(const char *path, bool is_raw, const tensor_info *info,
                         const void *values);
/* Writes case.json, and case.txt for programs that have no JSON parser. */
void folder_write_description(const char *folder, const json_t *entry);

typedef struct {
    tensor_info info;
    double *values;    /* To free. */
    const char *fault; /* Why there are none. */
} read_tensor;

/* `expected` describes a raw file, which can't describe itself. */
read_tensor folder_read_tensor(const char *path, bool is_raw, tensor_info expected);

/* Ends the process unless the index is whole, and names only files within the folder. */
const json_t *folder_read_index(const char *folder);

/* Removes the files of the cases that are there, and nothing else. */
void folder_remove_cases(const char *folder, const json_t *index);

/* From an entry of a case's "inputs" or "outputs". */
tensor_info folder_tensor_info(const char *name, const json_t *entry);

#endif
