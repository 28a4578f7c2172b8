/* A bundle on its way to a client. */
#ifndef CONVD_SERVER_ROUTES_BUNDLE_DOWNLOAD_H
#define CONVD_SERVER_ROUTES_BUNDLE_DOWNLOAD_H

#include "server/http/route.h"

/* Its file, or an ONNX model's tensors if Accept asks for safetensors; without `is_news`, a 304.
 * The request must hold the bundle. */
bool reply_with_bundle(request *req, const bundle *held, bool is_news, error *err);

#endif
