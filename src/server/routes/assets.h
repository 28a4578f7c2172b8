/* Files that are built into the daemon. */
#ifndef CONVD_SERVER_ROUTES_ASSETS_H
#define CONVD_SERVER_ROUTES_ASSETS_H

#include "base/span.h"

span asset_openapi(void);
span asset_playground(void);
span asset_client(void);

#endif
