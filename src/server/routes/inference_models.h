/* The models of /v2: each bundle with a graph, and each op. */
#ifndef CONVD_SERVER_ROUTES_INFERENCE_MODELS_H
#define CONVD_SERVER_ROUTES_INFERENCE_MODELS_H

#include "server/http/route.h"

/* Finds the model that the path names, and says only whether it is an op: a job takes its own hold
 * on a bundle. */
bool inference_find_op(request *req, const op_def **op, error *err);

route_handler inference_describe_model, inference_describe_config, inference_report_stats,
    inference_report_all_stats, inference_list_repository;

#endif
