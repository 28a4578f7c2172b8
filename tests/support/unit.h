/* cmocka, after the headers that it needs first. */
#ifndef CONVD_TESTS_SUPPORT_UNIT_H
#define CONVD_TESTS_SUPPORT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
