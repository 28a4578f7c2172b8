/* Filters a 3x3 image on the daemon at $CONVD_URL.
 *
 *     cc example.c $(pkg-config --cflags --libs convd) -o example */
#include <convd/client.h>
#include <stdio.h>

int main(void) {
    const float image[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    const float filter[] = {1, 0, 0, -1};

    convd_client *client = convd_client_create(NULL, NULL);
    convd_job *job = convd_job_create();
    if (!client || !job)
        return 1;
    convd_job_add(job, &(convd_tensor){"input", CONVD_FLOAT32, 2, {3, 3}, image});
    convd_job_add(job, &(convd_tensor){"weight", CONVD_FLOAT32, 2, {2, 2}, filter});
    convd_job_set(job, "padding", "valid");

    convd_result *result;
    convd_status status = convd_run(client, "conv2d", job, &result);
    if (status == CONVD_OK) {
        const convd_tensor *output = convd_result_find(result, "output");
        const float *values = output->data;
        for (size_t i = 0; i < convd_tensor_count(output); i++)
            printf("%g\n", values[i]);
    } else {
        fprintf(stderr, "%s\n", convd_client_error(client)->detail);
    }

    convd_result_free(result);
    convd_job_free(job);
    convd_client_free(client);
    return status != CONVD_OK;
}
