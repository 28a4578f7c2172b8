/* Judges one of a user's outputs against the reference's. */
#ifndef CONVCTL_VERDICT_H
#define CONVCTL_VERDICT_H

#include "convctl/order.h"

/* Prints what it finds. True if they agree. `least` is the narrowest type whose bounds may apply.
 */
bool verdict_print(const invocation *call, const order *job, wire_tensor claim,
                   const convd_tensor *reference, dtype least);

#endif
