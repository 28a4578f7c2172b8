/* A PUT's body on its way into the store. */
#ifndef CONVD_SERVER_ROUTES_BUNDLE_UPLOAD_H
#define CONVD_SERVER_ROUTES_BUNDLE_UPLOAD_H

#include "server/http/route.h"

/* Reads the body, and refuses a model that could never run while its author is listening. What
 * `out` points to lasts until the request ends. */
bool upload_read_bundle(request *req, bundle_source *out, error *err);

/* Compiles a stored model and packs its weights, if it is known what shapes it will be given. */
void upload_prepare_model(request *req, const bundle *stored);

#endif
