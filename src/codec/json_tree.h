/* The small parts of a body, as jansson values. */
#ifndef CONVD_CODEC_JSON_TREE_H
#define CONVD_CODEC_JSON_TREE_H

#include "codec/scanner.h"

typedef enum { TREE_PARAMS, TREE_GRAPH, TREE_METADATA, TREE_CONFIG, TREE_ROLES } tree_role;

/* Reads an object, or null, into the member of the scanner's owner that `role` names. */
bool scan_tree(scanner *scan, tree_role role);

/* The same for a text of its own, called `what` in errors. */
bool parse_tree(message *out, span text, const char *what, tree_role role, error *err);

#endif
