/* Times MPI calls, and prints "case/size nanoseconds ns" for each case that starts with one of the arguments,
 * or for every case. With --multiple as the first argument it asks for MPI_THREAD_MULTIPLE. */
#include <time.h>

#include "groups.h"
#include "pairs.h"

enum Needs { ANY_RANKS, TWO_RANKS, TWO_THREADS };

static const struct {
    const char *name;
    Workload *workload;
    enum Needs needs;
    int sizes[16];
} CASES[] = {
    {"latency", latency, TWO_RANKS, {8, 256, 1024, 4096, 32768, 262144, 4194304}},
    {"stream", stream, TWO_RANKS, {8, 256, 4096, 65536, 1048576}},
    {"posted", posted, TWO_RANKS, {1024, 10240}},
    {"unexpected", unexpected, TWO_RANKS, {1024, 10240}},
    {"halo", halo, ANY_RANKS, {64, 16384}},
    {"allreduce", allreduce, ANY_RANKS, {8, 4096, 1048576}},
    {"unaligned", unaligned, TWO_RANKS, {1, 47, 49, 777, 2500, 8191, 8193, 20001, 65537, 262143, 262145, 1000003}},
    {"wildcard", wildcard, TWO_RANKS, {8, 16384}},
    {"probe", probe, TWO_RANKS, {8, 65536}},
    {"polling", polling, TWO_RANKS, {8, 65536}},
    {"synchronous", synchronous, TWO_RANKS, {8, 65536}},
    {"persistent", persistent, TWO_RANKS, {8, 65536}},
    {"exchange", exchange, TWO_RANKS, {8, 2048, 131072, 2097152}},
    {"column", column, TWO_RANKS, {1024, 1048576}},
    {"any-posted", posted_any, TWO_RANKS, {1024}},
    {"any-unexpected", unexpected_any, TWO_RANKS, {1024}},
    {"funnel", funnel, ANY_RANKS, {8, 2048, 131072}},
    {"in-turn", in_turn, ANY_RANKS, {8, 32768}},
    {"workers", workers, ANY_RANKS, {8, 16384}},
    {"barrier", barrier, ANY_RANKS, {8}},
    {"broadcast", broadcast, ANY_RANKS, {8, 131072}},
    {"reduce", reduce, ANY_RANKS, {8, 131072}},
    {"fixed-broadcast", fixed_broadcast, ANY_RANKS, {8, 131072}},
    {"fixed-reduce", fixed_reduce, ANY_RANKS, {8, 131072}},
    {"iallreduce", iallreduce, ANY_RANKS, {8, 131072}},
    {"scan", scan, ANY_RANKS, {8, 131072}},
    {"reduce-scatter", reduce_scatter, ANY_RANKS, {8, 131072}},
    {"gather", gather, ANY_RANKS, {8, 131072}},
    {"scatter", scatter, ANY_RANKS, {8, 131072}},
    {"allgather", allgather, ANY_RANKS, {8, 131072}},
    {"alltoall", alltoall, ANY_RANKS, {8, 131072}},
    {"exscan", exscan, ANY_RANKS, {8}},
    {"gatherv", gatherv, ANY_RANKS, {8, 16384}},
    {"alltoallv", alltoallv, ANY_RANKS, {8, 4096}},
    {"offset-allreduce", offset_allreduce, ANY_RANKS, {1048576}},
    {"face", face, ANY_RANKS, {16, 100}},
    {"duplicate", duplicate, ANY_RANKS, {1}},
    {"heat", heat, ANY_RANKS, {16, 256}},
    {"gradient", gradient, ANY_RANKS, {16, 256}},
    {"communicators", communicators, TWO_RANKS, {1, 2000}},
    {"threads", threads, TWO_THREADS, {8, 65536}},
};

/* The nanoseconds that the slowest rank takes, and the operations that are done in them. */
static double time_batch(Workload *workload, int size, long rounds, double *operations) {
    struct timespec start, end;
    MPI_Barrier(MPI_COMM_WORLD);
    clock_gettime(CLOCK_MONOTONIC, &start);
    *operations = (double)workload(size, rounds) * rounds;
    clock_gettime(CLOCK_MONOTONIC, &end);
    double elapsed = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
    MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return elapsed;
}

/* The median of seven batches, each of at least 4 ms. */
static double time_operation(Workload *workload, int size) {
    enum { BATCHES = 7 };
    double sorted[BATCHES], operations;
    long rounds = everyone;
    time_batch(workload, size, rounds, &operations);
    while (time_batch(workload, size, rounds, &operations) < 4e6) rounds *= 2;
    for (int done = 0; done < BATCHES; done++) {
        const double elapsed = time_batch(workload, size, rounds, &operations), each = elapsed / operations;
        int place = done;
        for (; place > 0 && sorted[place - 1] > each; place--) sorted[place] = sorted[place - 1];
        sorted[place] = each;
    }
    return sorted[BATCHES / 2];
}

static int is_chosen(const char *name, char **prefixes) {
    int chosen = *prefixes == NULL;
    for (; *prefixes; prefixes++) chosen |= strstr(name, *prefixes) == name;
    return chosen;
}

int main(int argc, char **argv) {
    const int multiple = argc > 1 && strcmp(argv[1], "--multiple") == 0;
    int level;
    MPI_Init_thread(NULL, NULL, multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &everyone);
    require(everyone <= MOST_RANKS, "its buffers, which suit at most 128 ranks");
    partner = 1 - me;
    outbox = memset(aligned_alloc(4096, BUFFER_BYTES), 0, BUFFER_BYTES);
    inbox = memset(aligned_alloc(4096, BUFFER_BYTES), 0, BUFFER_BYTES);
    const enum Needs met = everyone != 2 ? ANY_RANKS : multiple && level == MPI_THREAD_MULTIPLE ? TWO_THREADS : TWO_RANKS;
    for (size_t number = 0; number < sizeof CASES / sizeof CASES[0]; number++)
        for (const int *size = CASES[number].sizes; *size && CASES[number].needs <= met; size++) {
            char name[48];
            snprintf(name, sizeof name, "%s/%d", CASES[number].name, *size);
            if (!is_chosen(name, argv + 1 + multiple)) continue;
            /* Stamps that another case left would be denormal numbers, which are slow to add. */
            for (int at = 0; at < BUFFER_BYTES; at += 8) memcpy(outbox + at, &(double){1}, 8);
            const double nanoseconds = time_operation(CASES[number].workload, *size);
            if (me == 0) printf("%s %.1f ns\n", name, nanoseconds), fflush(stdout);
        }
    return MPI_Finalize();
}
