/* The linker takes this file only from a build that leaves cuda/ out. */
#include "device/driver.h"

const device_driver *const gpu_driver = NULL;
