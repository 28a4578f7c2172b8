/* The kernel harness as a program of its own, for builds that have no test library. */
#include "support/conv_check.h"
#include "support/pooling_check.h"

int main(void) {
    return check_conv_kernels() + check_conv_local_bounds() + check_pooling_kernels() > 0;
}
