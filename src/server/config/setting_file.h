#ifndef CONVD_SERVER_CONFIG_SETTING_FILE_H
#define CONVD_SERVER_CONFIG_SETTING_FILE_H

#include "base/error.h"

/* The text of the small file that the flag `setting` names, for the caller to free. NULL, with an
 * error that names the flag, on failure. */
char *setting_file_read(const char *setting, const char *path, error *err);

#endif
