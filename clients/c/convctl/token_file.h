#ifndef CONVCTL_TOKEN_FILE_H
#define CONVCTL_TOKEN_FILE_H

/* The first token of a file like the daemon's: one on each line, with comments after '#'. */
const char *token_file_read(const char *path);

#endif
