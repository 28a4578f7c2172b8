/* A file that appears whole or not at all. */
#ifndef CONVCTL_OUTPUT_FILE_H
#define CONVCTL_OUTPUT_FILE_H

#include <stdbool.h>
#include <stdio.h>

#include "codec/message.h"
#include "convctl/terminal.h"
#include "convd/client.h"

typedef struct {
    const char *path;
    wire_format format;
    FILE *stream;
    /* Both NULL for standard output, a pipe or a device, which can't be replaced. */
    const char *draft, *destination;
    bool is_terminal;
    json_escaper escaper;
} output_file;

/* "-" is standard output. */
output_file *output_file_open(const char *path, wire_format format);

/* Its context is the file. */
convd_bytes_callback output_file_write;

/* Finish all of a command's files before committing any. Until then the old ones are untouched. */
void output_file_finish(output_file *file);
void output_file_commit(const output_file *file);

#endif
