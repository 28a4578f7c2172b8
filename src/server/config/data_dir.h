/* Where bundles are kept: --data-dir, or else where the environment says that state belongs. */
#ifndef CONVD_SERVER_CONFIG_DATA_DIR_H
#define CONVD_SERVER_CONFIG_DATA_DIR_H

#include "server/config/config.h"
#include "store/store.h"

/* Leaves room in a path for a file's name. */
enum { DEFAULT_FOLDER_SIZE = PATH_MAX - NAME_MAX - 1 };

/* The options may point into `folder`. */
store_options data_dir_options(const config *settings, char folder[DEFAULT_FOLDER_SIZE]);

#endif
