#include "server/routes/assets.h"

/* server.mk says where the generated page is. */
#ifndef PLAYGROUND_FILE
#define PLAYGROUND_FILE "build/playground.html"
#endif

__asm__(".pushsection .rodata\n"
        "openapi_start: .incbin \"api/openapi.json\"\n"
        "openapi_end:\n"
        "playground_start: .incbin \"" PLAYGROUND_FILE "\"\n"
        "playground_end:\n"
        "client_start: .incbin \"clients/js/convd.js\"\n"
        "client_end:\n"
        ".popsection");

#pragma GCC visibility push(hidden)
extern const char openapi_start[], openapi_end[], playground_start[], playground_end[];
extern const char client_start[], client_end[];
#pragma GCC visibility pop

span asset_openapi(void) {
    return (span){openapi_start, (size_t)(openapi_end - openapi_start)};
}

span asset_playground(void) {
    return (span){playground_start, (size_t)(playground_end - playground_start)};
}

span asset_client(void) {
    return (span){client_start, (size_t)(client_end - client_start)};
}
