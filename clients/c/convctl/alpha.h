/* An image's alpha, where it is no channel of the job: it goes unfiltered to an image result. */
#ifndef CONVCTL_ALPHA_H
#define CONVCTL_ALPHA_H

#include "convctl/order.h"

/* The job's image with its alpha, and how the job moves its pixels; or NULL if there is none. */
const alpha_source *alpha_to_carry(order *job, convd_client *client);

#endif
