/* What every case uses: the buffers, and stamps by which a lost or reordered message ends the run. */
#pragma once
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 16 << 20, MOST_REQUESTS = 1 << 14, MOST_RANKS = 128 };

static int me, everyone, partner;
static char *outbox, *inbox;
static MPI_Request pending[MOST_REQUESTS];

/* Does `rounds` rounds at this size, and returns the number of operations in each. */
typedef int Workload(int size, long rounds);

static void require(int condition, const char *subject) {
    if (!condition) {
        fprintf(stderr, "rank %d got a wrong result in %s\n", me, subject);
        MPI_Abort(MPI_COMM_WORLD, 3);
    }
}

/* Every cache line is written and read, as it is when a program computes with its messages. */
static void stamp(char *bytes, int size, long mark) {
    for (char *line = bytes; line + sizeof mark <= bytes + size; line += 64) memcpy(line, &mark, sizeof mark);
}

static void verify(const char *bytes, int size, long mark) {
    long found, wrong = 0;
    for (const char *line = bytes; line + sizeof mark <= bytes + size; line += 64) {
        memcpy(&found, line, sizeof found);
        wrong |= found ^ mark;
    }
    require(wrong == 0, "a message");
}
