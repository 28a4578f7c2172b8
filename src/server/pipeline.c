#include "server/pipeline.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/decimal.h"
#include "device/heap.h"
#include "server/job_run.h"
#include "server/metrics.h"
#include "server/outflow.h"
#include "server/oversight.h"

struct job_run {
    request *req;
    job *job;
    job_summary summary;
    team *crew;
    bool stream;
    size_t reply_charge; /* What the budget holds for sending the result. */
    bool queued;         /* Counted in the server's jobs. */
    bool counted;        /* Counted in the metrics. */
    size_t bytes_taken;
};

static size_t admission_bytes(const job_run *run) {
    return size_add(run->summary.memory_bytes, outflow_cost(run->summary.result_bytes));
}

static bool check_limits(const job_run *run, error *err) {
    const config *settings = &run->req->server->settings;
    const job_summary *summary = &run->summary;
    if (summary->result_bytes > settings->max_result)
        return FAIL(err, ERR_TOO_LARGE, NULL, "the result has %zu bytes, but --max-result is %zu",
                    summary->result_bytes, settings->max_result);
    if (summary->flops > settings->max_flops)
        return FAIL(err, ERR_TOO_LARGE, NULL, "the job has %.0f flops, but --max-flops is %.0f",
                    summary->flops, settings->max_flops);
    if (summary->device_bytes > heap_capacity())
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "the job needs %zu bytes on the GPU, but --max-device-memory is %zu",
                    summary->device_bytes, heap_capacity());
    size_t peak = size_add(admission_bytes(run), run->req->held);
    if (peak > settings->max_memory)
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "the job and its body need %zu bytes of memory, but --max-memory is %zu%s",
                    peak, settings->max_memory, run->stream ? "" : "; streaming may need less");
    return true;
}

/* Waking takes as long as planning does, so the two overlap. The body's size is all that is known
 * of the job yet. */
static void wake_workers(const request *req) {
    enum { BODY_BYTES_PER_TILE = 32 * KIB };
    size_t tiles = request_body(req).size / BODY_BYTES_PER_TILE;
    if (tiles > 1)
        pool_expect_work(req->server->workers, (int64_t)tiles);
}

job *pipeline_plan(request *req, const job_order *order, error *err) {
    const server *owner = req->server;
    if (!order->plan_only) {
        req->op_label = metrics_op_label(order->op);
        wake_workers(req);
    }
    job_run *run = req->run = malloc(sizeof *run);
    if (!run) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    *run = (job_run){.req = req, .stream = order->stream};
    job_request wanted = {
        .message = order->message,
        .query = order->query,
        .query_count = order->query_count,
        .store = owner->bundles,
        .seats = pool_threads(owner->workers),
        .stream = order->stream,
        .plan_only = order->plan_only,
        .max_flops = owner->settings.max_flops,
        .checkpoint = request_begin_solo(req),
    };
    run->job = order->op ? job_plan_op(order->op, &wanted, err)
                         : job_plan_graph(order->model, &wanted, err);
    if (!request_end_solo(req, run->job != NULL, err))
        return NULL;
    run->summary = *job_summarize(run->job);
    req->held = message_charge(order->message) + run->summary.charged;
    return check_limits(run, err) ? run->job : NULL;
}

static bool fail_queue_full(const server *owner, error *err) {
    return FAIL(err, ERR_OVERLOADED, NULL, "the queue holds all %zu jobs that --max-queue allows",
                owner->settings.max_queue);
}

bool job_run_check_queue(const server *owner, error *err) {
    return owner->jobs < owner->settings.max_queue || fail_queue_full(owner, err);
}

static bool join_queue(job_run *run, error *err) {
    server *owner = run->req->server;
    size_t jobs = owner->jobs;
    do {
        if (jobs >= owner->settings.max_queue)
            return fail_queue_full(owner, err);
    } while (!atomic_compare_exchange_weak(&owner->jobs, &jobs, jobs + 1));
    run->queued = true;
    return true;
}

/* A job leaves with its last computed value, so its client finds the place free again. */
static void leave_queue(job_run *run) {
    if (run->queued)
        run->req->server->jobs--;
    run->queued = false;
}

/* Call it only when no thread is computing, so that the team's times are final. */
static void count_outcome(job_run *run) {
    if (!run->crew || run->counted)
        return;
    run->counted = true;
    if (!run->queued)
        metrics_count_job(team_timing(run->crew), run->summary.flops);
    else
        metrics_count_stop(run->req->failure.code);
}

static bool take_values(void *context, span *values, error *err) {
    job_run *run = context;
    if (!job_next(run->job, values, err))
        return oversight_explain(run->req, err);
    run->bytes_taken += values->size;
    if (run->bytes_taken >= run->summary.result_bytes)
        leave_queue(run);
    return true;
}

encoder *pipeline_encoder(request *req, const encoder_options *options, error *err) {
    const job_summary *summary = &req->run->summary;
    encoder_options complete = *options;
    complete.tensors = summary->outputs;
    complete.tensor_count = summary->output_count;
    return reply_encoder(req, &complete, (value_source){take_values, req->run}, !summary->streams,
                         err);
}

static bool take_memory(void *context) {
    job_run *run = context;
    size_t charge = outflow_cost(run->summary.result_bytes);
    if (!budget_charge(charge))
        return false;
    error no_room;
    if (!job_admit(run->job, &no_room)) {
        budget_refund(charge);
        return false;
    }
    run->reply_charge = charge;
    return true;
}

static bool start(job_run *run, error *err) {
    request *req = run->req;
    bool decoded = job_decode(run->job, request_begin_solo(req), err);
    if (!request_end_solo(req, decoded, err))
        return false;
    team_options options = oversight_options(req);
    run->crew = team_create(req->server->workers, &options);
    if (!run->crew)
        return FAIL_OUT_OF_MEMORY(err);
    return job_start(run->job, run->crew, err) || oversight_explain(run->req, err);
}

bool pipeline_run(request *req, error *err) {
    job_run *run = req->run;
    if (!join_queue(run, err) || !job_admit_to_device(run->job, err) ||
        !body_claim(&req->upload.content, admission_bytes(run), take_memory, run, err) ||
        !start(run, err))
        return false;
    if (!run->summary.streams) {
        team_times times = team_timing(run->crew);
        reply_header(req, "Server-Timing", "queue;dur=%s, compute;dur=%s",
                     decimal_text(times.queue * 1e3).text, decimal_text(times.compute * 1e3).text);
        leave_queue(run);
        count_outcome(run);
    }
    return reply_encoded(req, err);
}

bool job_run_times(const job_run *run, team_times *times) {
    bool started = run && run->crew;
    *times = started ? team_timing(run->crew) : (team_times){0};
    return started;
}

void job_run_abort(job_run *run) {
    if (!run)
        return;
    job_free(run->job);
    run->job = NULL;
    count_outcome(run);
    leave_queue(run);
    budget_refund(run->reply_charge);
    run->reply_charge = 0;
}

void job_run_free(job_run *run) {
    job_run_abort(run);
    if (run)
        team_free(run->crew);
    free(run);
}
