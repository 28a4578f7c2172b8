/* The files that -o names, and a result's way into them. */
#ifndef CONVCTL_SAVING_H
#define CONVCTL_SAVING_H

#include "convctl/options.h"
#include "convctl/output_file.h"

typedef struct {
    output_file **files;
    const char **names; /* Of the tensor that each file is for; NULL if it is for all. */
    size_t count;
    bool normalize; /* For images and sounds. */
} saving;

/* Opens them now, so that a bad path stops a job before it runs. `usual` is the type for standard
 * output, pipes and devices. */
saving saving_open(const command_line *line, wire_format usual);

void saving_write(const saving *to, size_t index, const convd_result *result);

/* Tells of samples that didn't fit the file, if there were any. */
void saving_note_clipped(const output_file *file, uint64_t count);

void saving_commit(const saving *to);

#endif
