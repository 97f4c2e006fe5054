/* Cases between ranks 0 and 1. */
#pragma once
#include <pthread.h>

#include "common.h"

/* One hop of a ping-pong is timed. `SEND` and `RECEIVE` move `size` bytes from `from` and into `to`. */
#define PING_PONG(from, to, SEND, RECEIVE)       \
    for (long round = 0; round < rounds; round++) \
        for (int hop = 0; hop < 2; hop++) {       \
            if (hop == me) {                      \
                stamp(from, size, round);         \
                SEND;                             \
            } else {                              \
                RECEIVE;                          \
                verify(to, size, round);          \
            }                                     \
        }
#define PLAIN_SEND MPI_Send(outbox, size, MPI_BYTE, partner, 1, MPI_COMM_WORLD)
#define PLAIN_RECEIVE MPI_Recv(inbox, size, MPI_BYTE, partner, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)

static int bounce(char *from, char *to, int size, long rounds, int tag, MPI_Comm comm) {
    PING_PONG(from, to, MPI_Send(from, size, MPI_BYTE, partner, tag, comm),
              MPI_Recv(to, size, MPI_BYTE, partner, tag, comm, MPI_STATUS_IGNORE));
    return 2;
}

static int latency(int size, long rounds) { return bounce(outbox, inbox, size, rounds, 1, MPI_COMM_WORLD); }

static int unaligned(int size, long rounds) { return bounce(outbox + 3, inbox + 21, size, rounds, 1, MPI_COMM_WORLD); }

/* On the last of `count` communicators that are split off. */
static int communicators(int count, long rounds) {
    static MPI_Comm newest;
    static int made;
    for (; made < count; made++) MPI_Comm_split(MPI_COMM_WORLD, 0, me, &newest);
    return bounce(outbox, inbox, 8, rounds, 1, newest);
}

static int wildcard(int size, long rounds) {
    MPI_Status status;
    PING_PONG(outbox, inbox, PLAIN_SEND,
              MPI_Recv(inbox, size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status));
    return 2;
}

static int probe(int size, long rounds) {
    MPI_Status status;
    PING_PONG(outbox, inbox, PLAIN_SEND, (MPI_Probe(partner, 1, MPI_COMM_WORLD, &status), PLAIN_RECEIVE));
    return 2;
}

static int polling(int size, long rounds) {
    PING_PONG(outbox, inbox, PLAIN_SEND, {
        MPI_Irecv(inbox, size, MPI_BYTE, partner, 1, MPI_COMM_WORLD, pending);
        for (int done = 0; !done;) MPI_Test(pending, &done, MPI_STATUS_IGNORE);
    });
    return 2;
}

static int synchronous(int size, long rounds) {
    PING_PONG(outbox, inbox, MPI_Ssend(outbox, size, MPI_BYTE, partner, 1, MPI_COMM_WORLD), PLAIN_RECEIVE);
    return 2;
}

static int persistent(int size, long rounds) {
    MPI_Request out, in;
    MPI_Send_init(outbox, size, MPI_BYTE, partner, 1, MPI_COMM_WORLD, &out);
    MPI_Recv_init(inbox, size, MPI_BYTE, partner, 1, MPI_COMM_WORLD, &in);
    PING_PONG(outbox, inbox, (MPI_Start(&out), MPI_Wait(&out, MPI_STATUS_IGNORE)),
              (MPI_Start(&in), MPI_Wait(&in, MPI_STATUS_IGNORE)));
    MPI_Request_free(&out), MPI_Request_free(&in);
    return 2;
}

/* One double from each cache line of `size` bytes: a column of a matrix. */
static int column(int size, long rounds) {
    MPI_Datatype type;
    MPI_Type_vector(size / 64, 1, 8, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    PING_PONG(outbox, inbox, MPI_Send(outbox, 1, type, partner, 1, MPI_COMM_WORLD),
              MPI_Recv(inbox, 1, type, partner, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    MPI_Type_free(&type);
    return 2;
}

static int exchange(int size, long rounds) {
    for (long round = 0; round < rounds; round++) {
        stamp(outbox, size, round);
        MPI_Sendrecv(outbox, size, MPI_BYTE, partner, 2, inbox, size, MPI_BYTE, partner, 2, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        verify(inbox, size, round);
    }
    return 1;
}

/* Rank 0 sends a window of messages without blocking, and rank 1 acknowledges the window. */
static int stream(int size, long rounds) {
    const int window = size > BUFFER_BYTES / 64 ? BUFFER_BYTES / size : 64;
    for (long round = 0; round < rounds; round++) {
        for (int slot = 0; slot < window && me == 0; slot++) {
            stamp(outbox + slot * size, 8, round + slot);
            MPI_Isend(outbox + slot * size, size, MPI_BYTE, 1, 3, MPI_COMM_WORLD, pending + slot);
        }
        for (int slot = 0; slot < window && me == 1; slot++)
            MPI_Irecv(inbox + slot * size, size, MPI_BYTE, 0, 3, MPI_COMM_WORLD, pending + slot);
        MPI_Waitall(window, pending, MPI_STATUSES_IGNORE);
        for (int slot = 0; slot < window && me == 1; slot++) verify(inbox + slot * size, 8, round + slot);
        if (me == 1) MPI_Send(NULL, 0, MPI_BYTE, 0, 4, MPI_COMM_WORLD);
        else MPI_Recv(NULL, 0, MPI_BYTE, 1, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return window;
}

/* One side queues `depth` operations in tag order; the other then matches them in a scattered order. */
static int deep_queue(int depth, long rounds, int queueing_rank, int source) {
    long *words = (long *)inbox;
    for (long round = 0; round < rounds; round++) {
        for (int tag = 0; tag < depth && me == queueing_rank; tag++) {
            words[tag] = me == 0 ? round + tag : -1;
            if (me == 0) MPI_Isend(words + tag, 1, MPI_LONG, 1, tag, MPI_COMM_WORLD, pending + tag);
            else MPI_Irecv(words + tag, 1, MPI_LONG, source, tag, MPI_COMM_WORLD, pending + tag);
        }
        MPI_Sendrecv(NULL, 0, MPI_BYTE, partner, depth, NULL, 0, MPI_BYTE, partner, depth, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (int step = 0; step < depth && me != queueing_rank; step++) {
            const int tag = step * 7919 % depth;
            words[tag] = me == 0 ? round + tag : -1;
            if (me == 0) MPI_Send(words + tag, 1, MPI_LONG, 1, tag, MPI_COMM_WORLD);
            else MPI_Recv(words + tag, 1, MPI_LONG, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        if (me == queueing_rank) MPI_Waitall(depth, pending, MPI_STATUSES_IGNORE);
        for (int tag = 0; tag < depth && me == 1; tag++) require(words[tag] == round + tag, "a deep queue");
    }
    return depth;
}

static int posted(int depth, long rounds) { return deep_queue(depth, rounds, 1, 0); }
static int unexpected(int depth, long rounds) { return deep_queue(depth, rounds, 0, 0); }
static int posted_any(int depth, long rounds) { return deep_queue(depth, rounds, 1, MPI_ANY_SOURCE); }
static int unexpected_any(int depth, long rounds) { return deep_queue(depth, rounds, 0, MPI_ANY_SOURCE); }

typedef struct { int size; long rounds; } Errand;

static void *second_thread(void *given) {
    const Errand *errand = given;
    bounce(outbox + BUFFER_BYTES / 2, inbox + BUFFER_BYTES / 2, errand->size, errand->rounds, 5, MPI_COMM_WORLD);
    return NULL;
}

/* Two threads in each rank, each with a ping-pong of its own. */
static int threads(int size, long rounds) {
    pthread_t second;
    Errand errand = {size, rounds};
    require(pthread_create(&second, NULL, second_thread, &errand) == 0, "starting a thread");
    latency(size, rounds);
    pthread_join(second, NULL);
    return 4;
}
