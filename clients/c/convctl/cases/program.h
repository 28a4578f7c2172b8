/* Runs a user's program, whose results go to a scratch folder. */
#ifndef CONVCTL_CASES_PROGRAM_H
#define CONVCTL_CASES_PROGRAM_H

typedef struct {
    const char *fault; /* NULL if it exited with status 0. */
    const char *log;   /* The end of what it printed, in valid UTF-8. */
    double seconds;
} program_outcome;

/* The folder for results, which is emptied before each run. */
const char *program_results_folder(void);

/* Runs `command` with the two folders as further arguments. 0 seconds is no limit. */
program_outcome program_run(char **command, const char *case_folder, double most_seconds);

void program_clean_up(void);

#endif
