/* The files that -o names, and a result's way into them. */
#ifndef CONVCTL_SAVING_H
#define CONVCTL_SAVING_H

#include "convctl/image.h"
#include "convctl/options.h"
#include "convctl/output_file.h"

typedef struct {
    output_file **files;
    const char **names; /* Of the tensor that each file is for; NULL if it is for all. */
    size_t count;
} saving;

/* Opens them now, so that a bad path stops a job before it runs. `usual` is the type for standard
 * output, pipes and devices. */
saving saving_open(const command_line *line, file_type usual);

void saving_write(const saving *to, const convd_result *result, image_style style);
void saving_commit(const saving *to);

#endif
