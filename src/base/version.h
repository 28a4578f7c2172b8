#ifndef CONVD_BASE_VERSION_H
#define CONVD_BASE_VERSION_H

/* `make generate` copies it to the packages that must spell it out. */
#define CONVD_VERSION "0.2.0"

#endif
