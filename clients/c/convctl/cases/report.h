/* What `check` found. */
#ifndef CONVCTL_CASES_REPORT_H
#define CONVCTL_CASES_REPORT_H

#include <stdio.h>

#include "convctl/cases/program.h"
#include "convctl/verdict.h"

typedef struct {
    const json_t *entry; /* The index's. */
    const char *folder;
    int64_t elements; /* Of all its tensors. */
    program_outcome run;
    const char *fault; /* The first, or NULL if it passed. */
    verdict *verdicts; /* Of the outputs that could be read. */
    size_t verdict_count;
} checked_case;

typedef struct {
    const char *op;
    char **command;
    checked_case *cases;
    size_t count, failures;
    const checked_case *smallest; /* Of those that fail, or NULL. */
    json_t *patterns, *places;
} check_report;

/* The traits that best tell the failures from the rest, as a list of {with, without, failed,
 * passed}. Each explains failures that those before it don't. */
json_t *find_patterns(const check_report *of);

/* The axes at one end of which all wrong elements lie, as a list of {output, axis, index}. */
json_t *find_places(const check_report *of);

void report_print(const check_report *self);
void report_print_json(const check_report *self);
void report_write_junit(const check_report *self, FILE *file);

#endif
