/* The part of the budget that is held until clients have read their results. A slow one holds it
 * for as long as --min-rate allows, so readers together are kept from taking it all. */
#ifndef CONVD_SERVER_ROUTES_READERS_H
#define CONVD_SERVER_ROUTES_READERS_H

#include "server/process/server.h"

/* Each takes the size of a job's result, and all the memory that the job holds until it is sent. */

/* ERR_OVERLOADED if the job would leave too little for others. */
bool readers_check(const server *owner, size_t result_bytes, size_t memory_bytes, error *err);

/* Gives the bytes to remove afterwards. */
size_t readers_add(server *owner, size_t result_bytes, size_t memory_bytes);
void readers_remove(server *owner, size_t bytes);

#endif
