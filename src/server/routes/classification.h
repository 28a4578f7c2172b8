/* Triton's classification extension: an output as the strings "score:index:label". */
#ifndef CONVD_SERVER_ROUTES_CLASSIFICATION_H
#define CONVD_SERVER_ROUTES_CLASSIFICATION_H

#include "server/http/reply.h"

bool asks_for_classes(const inference_request *asked);

/* Runs a planned job that doesn't stream, and replies. `encoding` is for `asked`. */
bool reply_with_classes(request *req, job *planned, inference_request *asked,
                        encoder_options encoding, error *err);

#endif
