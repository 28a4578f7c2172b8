/* What a result that is written as a file takes from the request that made it. */
#ifndef CONVD_JOBS_FILE_SOURCE_H
#define CONVD_JOBS_FILE_SOURCE_H

#include "codec/media/writer.h"
#include "graph/ir.h"

/* As a file holds it. 0 stays 0. */
int whole_sample_rate(double hertz);

/* Also gives the input that `source->file` came as, or NULL. */
const graph_input *find_source(const graph *compiled, const message *body, wire_format format,
                               media_source *source);

#endif
