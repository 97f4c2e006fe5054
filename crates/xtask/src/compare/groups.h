/* Cases in which every rank takes part. */
#pragma once
#include "common.h"

/* Each rank swaps a message with both its neighbours on a ring. */
static int halo(int size, long rounds) {
    const int neighbours[] = {(me + everyone - 1) % everyone, (me + 1) % everyone};
    for (long round = 0; round < rounds; round++) {
        for (int side = 0; side < 2; side++) {
            stamp(outbox + side * size, size, round);
            MPI_Irecv(inbox + side * size, size, MPI_BYTE, neighbours[side], side, MPI_COMM_WORLD, pending + side);
        }
        for (int side = 0; side < 2; side++)
            MPI_Isend(outbox + side * size, size, MPI_BYTE, neighbours[!side], side, MPI_COMM_WORLD, pending + 2 + side);
        MPI_Waitall(4, pending, MPI_STATUSES_IGNORE);
        for (int side = 0; side < 2; side++) verify(inbox + side * size, size, round);
    }
    return 1;
}

/* Every other rank keeps sending to rank 0, which takes the messages in turn or as they come. */
static int send_to_first(int size, long rounds, int ordered) {
    long due[MOST_RANKS] = {0};
    MPI_Status status;
    for (long round = 0; round < rounds; round++) {
        if (me > 0) {
            stamp(outbox, size, round);
            MPI_Send(outbox, size, MPI_BYTE, 0, 2, MPI_COMM_WORLD);
        }
        for (int sender = 1; me == 0 && sender < everyone; sender++) {
            MPI_Recv(inbox, size, MPI_BYTE, ordered ? sender : MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &status);
            verify(inbox, size, due[status.MPI_SOURCE]++);
        }
    }
    return everyone - 1;
}

static int funnel(int size, long rounds) { return send_to_first(size, rounds, 0); }

static int in_turn(int size, long rounds) { return send_to_first(size, rounds, 1); }

/* Rank 0 answers each message that the others send it. */
static int workers(int size, long rounds) {
    MPI_Status status;
    for (long round = 0; round < rounds; round++) {
        if (me > 0) {
            stamp(outbox, size, round);
            MPI_Send(outbox, size, MPI_BYTE, 0, 3, MPI_COMM_WORLD);
            MPI_Recv(inbox, size, MPI_BYTE, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            verify(inbox, size, round);
        }
        for (int worker = 1; me == 0 && worker < everyone; worker++) {
            MPI_Recv(inbox, size, MPI_BYTE, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, &status);
            MPI_Send(inbox, size, MPI_BYTE, status.MPI_SOURCE, 3, MPI_COMM_WORLD);
        }
    }
    return everyone - 1;
}

/* Each rank's part is `size` bytes of doubles, and the root moves on every round unless it is fixed.
 * Afterwards `in[0]` is `EXPECTED` times the round's number, where `HOLDS`. */
#define COLLECTIVE(name, CALL, HOLDS, EXPECTED)                             \
    static int name(int size, long rounds) {                                \
        double *out = (double *)outbox, *in = (double *)inbox;              \
        const int count = size / 8;                                         \
        for (long round = 0; round < rounds; round++) {                     \
            const int root = round % everyone;                              \
            for (int part = 0; part < everyone && part < BUFFER_BYTES / size; part++) \
                out[part * count] = round;                                  \
            CALL;                                                           \
            require(!(HOLDS) || in[0] == (double)round * (EXPECTED), #name); \
            (void)root;                                                     \
        }                                                                   \
        return 1;                                                           \
    }
#define PARTS out, count, MPI_DOUBLE, in, count, MPI_DOUBLE
#define SUMS out, in, count, MPI_DOUBLE, MPI_SUM

COLLECTIVE(barrier, MPI_Barrier(MPI_COMM_WORLD), 0, 0)
COLLECTIVE(broadcast, MPI_Bcast(me == root ? out : in, count, MPI_DOUBLE, root, MPI_COMM_WORLD), me != root, 1)
COLLECTIVE(fixed_broadcast, MPI_Bcast(me == 0 ? out : in, count, MPI_DOUBLE, 0, MPI_COMM_WORLD), me != 0, 1)
COLLECTIVE(reduce, MPI_Reduce(SUMS, root, MPI_COMM_WORLD), me == root, everyone)
COLLECTIVE(fixed_reduce, MPI_Reduce(SUMS, 0, MPI_COMM_WORLD), me == 0, everyone)
COLLECTIVE(allreduce, MPI_Allreduce(SUMS, MPI_COMM_WORLD), 1, everyone)
COLLECTIVE(iallreduce, (MPI_Iallreduce(SUMS, MPI_COMM_WORLD, pending), MPI_Wait(pending, MPI_STATUS_IGNORE)), 1, everyone)
COLLECTIVE(scan, (MPI_Scan(SUMS, MPI_COMM_WORLD), MPI_Barrier(MPI_COMM_WORLD)), 1, me + 1)
COLLECTIVE(reduce_scatter, MPI_Reduce_scatter_block(SUMS, MPI_COMM_WORLD), 1, everyone)
COLLECTIVE(gather, MPI_Gather(PARTS, root, MPI_COMM_WORLD), me == root, 1)
COLLECTIVE(scatter, MPI_Scatter(PARTS, root, MPI_COMM_WORLD), 1, 1)
COLLECTIVE(allgather, MPI_Allgather(PARTS, MPI_COMM_WORLD), 1, 1)
COLLECTIVE(alltoall, MPI_Alltoall(PARTS, MPI_COMM_WORLD), 1, 1)
COLLECTIVE(exscan, MPI_Exscan(SUMS, MPI_COMM_WORLD), me > 0, me)

/* The forms with a count for each rank. */
static int counts[MOST_RANKS], places[MOST_RANKS];

static const int *listed(int count) {
    for (int rank = 0; rank < everyone; rank++) counts[rank] = count, places[rank] = rank * count;
    return counts;
}
#define LISTED(buffer) buffer, listed(count), places, MPI_DOUBLE

COLLECTIVE(gatherv, MPI_Gatherv(out, count, MPI_DOUBLE, LISTED(in), 0, MPI_COMM_WORLD), me == 0, 1)
COLLECTIVE(alltoallv, MPI_Alltoallv(LISTED(out), LISTED(in), MPI_COMM_WORLD), 1, 1)

/* With the buffers just past the start of a page, where `malloc` puts large ones. */
static int offset_allreduce(int size, long rounds) {
    outbox += 16, inbox += 16;
    allreduce(size, rounds);
    outbox -= 16, inbox -= 16;
    return 1;
}

/* Each rank passes two planes of a cube of doubles to the next. */
static int face(int side, long rounds) {
    MPI_Datatype type;
    MPI_Type_create_subarray(3, (int[]){side, side, side}, (int[]){side, 2, side}, (int[]){0, 0, 0}, MPI_ORDER_C,
                             MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    for (long round = 0; round < rounds; round++) {
        stamp(outbox, 8, round);
        MPI_Sendrecv(outbox, 1, type, (me + 1) % everyone, 4, inbox, 1, type, (me + everyone - 1) % everyone, 4,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        verify(inbox, 8, round);
    }
    MPI_Type_free(&type);
    return 1;
}

static int duplicate(int unused, long rounds) {
    (void)unused;
    for (long round = 0; round < rounds; round++) {
        MPI_Comm copy;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Comm_free(&copy);
    }
    return 1;
}

/* Whole programs, on a grid that wraps around, of which each rank has `side` rows of `side` cells. */

/* Fills the rows before and after this rank's own. */
static void swap_edges(double *grid, int side) {
    const int up = (me + everyone - 1) % everyone, down = (me + 1) % everyone;
    MPI_Irecv(grid, side, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, pending);
    MPI_Irecv(grid + (side + 1) * side, side, MPI_DOUBLE, down, 1, MPI_COMM_WORLD, pending + 1);
    MPI_Isend(grid + side * side, side, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, pending + 2);
    MPI_Isend(grid + side, side, MPI_DOUBLE, up, 1, MPI_COMM_WORLD, pending + 3);
    MPI_Waitall(4, pending, MPI_STATUSES_IGNORE);
}

/* `to` becomes `own` times each cell plus `around` times its four neighbours. */
static void stencil(double *from, double *to, int side, double own, double around) {
    swap_edges(from, side);
    for (int row = side; row <= side * side; row += side)
        for (int x = 0; x < side; x++) {
            const double beside = from[row + (x ? x : side) - 1] + from[row + (x + 1 < side ? x + 1 : 0)];
            to[row + x] = own * from[row + x] + around * (beside + from[row + x - side] + from[row + x + side]);
        }
}

static double dot(const double *one, const double *other, int side) {
    double sum = 0;
    for (int cell = side; cell < (side + 1) * side; cell++) sum += one[cell] * other[cell];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static double *grid(int number, int side, int pattern) {
    double *cells = (double *)inbox + number * (side + 2) * side;
    for (int cell = 0; cell < (side + 2) * side; cell++) cells[cell] = pattern ? 1 + (cell * 31 + me) % pattern : 0;
    return cells;
}

/* One step of diffusion, which must conserve the heat. */
static int heat(int side, long rounds) {
    double *now = grid(0, side, 17), *next = grid(1, side, 0), *ones = grid(2, side, 1);
    const double before = dot(now, ones, side);
    for (long round = 0; round < rounds; round++) {
        stencil(now, next, side, 0.2, 0.2);
        stencil(next, now, side, 0.2, 0.2);
    }
    const double drift = dot(now, ones, side) / before - 1;
    require(drift < 1e-6 && drift > -1e-6, "heat");
    return 2;
}

/* One iteration of conjugate gradients, in solves that must shrink the residual. */
static int gradient(int side, long rounds) {
    enum { ITERATIONS = 20 };
    for (long round = 0; round < rounds; round++) {
        double *x = grid(0, side, 0), *r = grid(1, side, 17), *p = grid(2, side, 17), *q = grid(3, side, 0);
        const double first = dot(r, r, side);
        double norm = first;
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            stencil(p, q, side, 4.5, -1);
            const double alpha = norm / dot(p, q, side), earlier = norm;
            for (int cell = side; cell < (side + 1) * side; cell++) x[cell] += alpha * p[cell], r[cell] -= alpha * q[cell];
            norm = dot(r, r, side);
            for (int cell = side; cell < (side + 1) * side; cell++) p[cell] = r[cell] + norm / earlier * p[cell];
        }
        require(norm < first * 1e-4, "conjugate gradients");
    }
    return ITERATIONS;
}
