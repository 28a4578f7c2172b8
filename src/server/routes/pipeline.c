#include "server/routes/pipeline.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/clock.h"
#include "codec/media_type.h"
#include "device/heap.h"
#include "graph/config.h"
#include "graph/model.h"
#include "server/http/cancellation.h"
#include "server/http/response_stream.h"
#include "server/process/metrics.h"
#include "server/routes/job_run.h"
#include "server/routes/readers.h"

struct job_run {
    request *req;
    job *job;
    job_summary summary;
    team *crew;
    bool stream;
    wire_format format;
    size_t reply_charge; /* What the budget holds for sending the result. */
    size_t reader_bytes; /* See readers.h. */
    ticket ticket;
    bool joined;     /* The job has been offered to the queue. */
    bool unfinished; /* Counted in the server's jobs. */
    bool counted;    /* Counted in the metrics. */
    size_t bytes_taken;
    bundle *model;      /* Held. */
    model_usage *usage; /* Its model's or its op's, until the job is counted there. */
    int64_t items;
};

static size_t admission_bytes(const job_run *run) {
    return size_add(run->summary.memory_bytes, response_stream_cost(run->summary.result_bytes));
}

static bool check_limits(const job_run *run, error *err) {
    const config *settings = &run->req->server->settings;
    const job_summary *summary = &run->summary;
    if (summary->result_bytes > settings->max_result)
        return FAIL(err, ERR_TOO_LARGE, NULL, "the result has %zu bytes, but --max-result is %zu",
                    summary->result_bytes, settings->max_result);
    if (summary->planned_flops > settings->max_flops)
        return FAIL(err, ERR_TOO_LARGE, NULL, "the job has %.0f flops, but --max-flops is %.0f",
                    summary->planned_flops, settings->max_flops);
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

static bool fail_queue_full(const server *owner, error *err) {
    return FAIL(err, ERR_OVERLOADED, NULL, "the queue holds all %zu jobs that --max-queue allows",
                owner->settings.max_queue);
}

bool job_run_check_queue(const server *owner, error *err) {
    return owner->jobs < owner->settings.max_queue || fail_queue_full(owner, err);
}

static bool count_in(job_run *run, error *err) {
    server *owner = run->req->server;
    size_t jobs = owner->jobs;
    do {
        if (jobs >= owner->settings.max_queue)
            return fail_queue_full(owner, err);
    } while (!atomic_compare_exchange_weak(&owner->jobs, &jobs, jobs + 1));
    run->unfinished = true;
    return true;
}

/* A job leaves with its last computed value, so its client finds the place free again. */
static void count_out(job_run *run) {
    if (run->unfinished)
        run->req->server->jobs--;
    run->unfinished = false;
}

static void count_usage(job_run *run, bool succeeded) {
    const double seconds = clock_now() - run->req->began;
    team_times times;
    job_run_times(run, &times);
    if (run->usage && succeeded)
        usage_count_job(run->usage, run->items, seconds, times);
    else if (run->usage)
        usage_count_failure(run->usage, seconds);
    run->usage = NULL;
}

/* Call it only when no thread is computing, so that the team's times are final. */
static void count_outcome(job_run *run) {
    team_times times;
    if (!job_run_times(run, &times) || run->counted)
        return;
    run->counted = true;
    count_usage(run, !run->unfinished);
    if (run->unfinished)
        metrics_count_stop(run->req->failure.code);
    else
        metrics_count_job(times, run->summary.flops);
}

static bool take_values(void *context, span *values, error *err) {
    job_run *run = context;
    if (!job_next(run->job, values, err))
        return cancellation_explain(run->req, err);
    run->bytes_taken += values->size;
    if (run->bytes_taken >= run->summary.result_bytes)
        count_out(run);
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
    size_t charge = response_stream_cost(run->summary.result_bytes);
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

static bool check_readers(const job_run *run, error *err) {
    const request *req = run->req;
    return readers_check(req->server, run->summary.result_bytes,
                         size_add(admission_bytes(run), req->held), err);
}

static void count_reader(job_run *run) {
    const request *req = run->req;
    if (run->reader_bytes == 0)
        run->reader_bytes =
            readers_add(req->server, run->summary.result_bytes, admission_bytes(run) + req->held);
}

static bool has_room(void *run) {
    return size_add(budget_in_use(), admission_bytes(run)) <= budget_limit();
}

/* A job that waits takes no memory, but there must be room for it now. Otherwise the bodies in the
 * queue could fill the budget, and none of them could start. */
static bool wait_for_turn(job_run *run, error *err) {
    if (!count_in(run, err))
        return false;
    request *req = run->req;
    team_options options = cancellation_options(req);
    double since = clock_now();
    bool waits;
    run->joined = true;
    if (!job_queue_join(req->server->queue, &run->ticket, run->summary.cost, &options, req->timeout,
                        &waits, err))
        return false;
    if (!waits)
        return true;
    bool started = check_readers(run, err) &&
                   body_claim(&req->upload.content, admission_bytes(run), has_room, run, err) &&
                   (job_queue_wait(&run->ticket, err) || cancellation_explain(req, err));
    req->waited += clock_now() - since;
    return started;
}

/* Waking takes as long as planning does, so the two overlap. The body's size is all that is known
 * of the job yet. */
static void wake_workers(const request *req) {
    enum { BODY_BYTES_PER_TILE = 32 * KIB };
    size_t tiles = request_body(req).size / BODY_BYTES_PER_TILE;
    if (tiles > 1)
        pool_expect_work(req->server->workers, (int64_t)tiles);
}

static bool plan(job_run *run, const job_order *order, error *err) {
    request *req = run->req;
    const server *owner = req->server;
    if (!order->plan_only)
        wake_workers(req);
    job_request wanted = {
        .op = order->op,
        .model = order->model,
        .message = order->message,
        .query = order->query,
        .query_count = order->query_count,
        .result = order->result,
        .with_alpha = order->with_alpha,
        .store = owner->bundles,
        .cache = owner->executables,
        .worker_slots = pool_threads(owner->workers),
        .stream = order->stream && !format_is_media(run->format),
        .profile = order->profile,
        .plan_only = order->plan_only,
        .max_flops = owner->settings.max_flops,
        .checkpoint = request_begin_serial(req),
    };
    run->job = job_plan(&wanted, err);
    if (!request_end_serial(req, run->job != NULL, err))
        return false;
    run->summary = *job_summarize(run->job);
    req->held = message_charge(order->message) + run->summary.charged;
    return check_limits(run, err);
}

/* A job that is refused counts too, as a failure. */
static void find_usage(job_run *run, const job_order *order) {
    error ignored;
    if (order->model)
        run->model = run->summary.model
                         ? bundle_hold(run->summary.model)
                         : store_get(run->req->server->bundles, order->model, &ignored);
    run->usage = run->model  ? bundle_usage(run->model)
                 : order->op ? metrics_op_usage(order->op)
                             : NULL;
    const bool batches = run->summary.model && model_is_batched(bundle_contents(run->model));
    run->items = batches ? score_layout_of(&run->summary.outputs[0].shape).items : 1;
}

job *pipeline_plan(request *req, const job_order *order, error *err) {
    if (!order->plan_only)
        req->op_label = metrics_op_label(order->op);
    job_run *run = req->run = malloc(sizeof *run);
    if (!run) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    *run = (job_run){.req = req, .stream = order->stream, .format = order->result.format};
    const bool planned = plan(run, order, err);
    if (!order->plan_only)
        find_usage(run, order);
    return planned ? run->job : NULL;
}

static bool admit(job_run *run, error *err) {
    if (!check_readers(run, err) || !job_admit_to_device(run->job, err) ||
        !body_claim(&run->req->upload.content, admission_bytes(run), take_memory, run, err))
        return false;
    if (run->summary.streams)
        count_reader(run);
    return true;
}

/* A stream that waits on its reader makes way for the next job, and then shares the pool with it.
 */
static void give_up_turn(void *req, bool finished) {
    job_queue_leave(&((request *)req)->run->ticket, finished);
}

static bool start(job_run *run, error *err) {
    request *req = run->req;
    bool decoded = job_decode(run->job, request_begin_serial(req), err);
    if (!request_end_serial(req, decoded, err))
        return false;
    team_options options = cancellation_options(req);
    options.idle = give_up_turn;
    options.width = run->ticket.width;
    run->crew = team_create(req->server->workers, &options);
    if (!run->crew)
        return FAIL_OUT_OF_MEMORY(err);
    return job_start(run->job, run->crew, err) || cancellation_explain(run->req, err);
}

static void finish_whole(job_run *run) {
    job_queue_leave(&run->ticket, true);
    count_out(run);
    count_outcome(run);
    count_reader(run);
    team_times times;
    job_run_times(run, &times);
    const codec_times files = job_codec_times(run->job);
    char more[64] = "";
    if (files.decode + files.encode > 0)
        snprintf(more, sizeof more, ", decode;dur=%.3f, encode;dur=%.3f", files.decode * 1e3,
                 files.encode * 1e3);
    reply_header(run->req, "Server-Timing", "queue;dur=%.3f, compute;dur=%.3f%s", times.queue * 1e3,
                 (times.compute - files.decode - files.encode) * 1e3, more);
}

static bool reply_with_file(const job_run *run, error *err) {
    const media_output file = job_file(run->job);
    if (file.clipped > 0)
        reply_header(run->req, "Convd-Clipped", "%zu", file.clipped);
    return reply_bytes(run->req, file_formats[run->format].media_type, file.bytes, err);
}

bool pipeline_compute(request *req, error *err) {
    job_run *run = req->run;
    if (!wait_for_turn(run, err) || !admit(run, err) || !start(run, err))
        return false;
    if (!run->summary.streams)
        finish_whole(run);
    return true;
}

bool pipeline_run(request *req, error *err) {
    const job_run *run = req->run;
    if (!pipeline_compute(req, err))
        return false;
    return format_is_media(run->format) ? reply_with_file(run, err) : reply_encoded(req, err);
}

bool pipeline_prepare(request *req, const job_order *order, error *err) {
    job_run run = {.req = req, .stream = order->stream};
    const team_options options = cancellation_options(req);
    const bool done = plan(&run, order, err) && run.summary.device_bytes == 0 &&
                      job_admit(run.job, err) &&
                      (run.crew = team_create(req->server->workers, &options)) &&
                      job_prepare(run.job, run.crew, err);
    job_free(run.job);
    team_free(run.crew);
    return done;
}

bool job_run_times(const job_run *run, team_times *times) {
    *times = run && run->crew ? team_timing(run->crew) : (team_times){0};
    if (!run || !run->joined)
        return false;
    times->queue += run->req->waited;
    return true;
}

void job_run_abort(job_run *run) {
    if (!run)
        return;
    job_free(run->job);
    run->job = NULL;
    count_outcome(run);
    count_usage(run, false);
    bundle_release(run->model);
    run->model = NULL;
    count_out(run);
    budget_refund(run->reply_charge);
    readers_remove(run->req->server, run->reader_bytes);
    run->reply_charge = run->reader_bytes = 0;
    job_queue_leave(&run->ticket, false);
}

void job_run_free(job_run *run) {
    job_run_abort(run);
    if (run)
        team_free(run->crew);
    free(run);
}
