/* Corners of the standard that mpi4py's tests do not reach. */
#include <pthread.h>
#include <time.h>

#include "check.h"

/* A receive outlives its communicator and its datatype, and still reports a rank of that communicator. */
static void freed_while_pending(void) {
    MPI_Comm reversed, other;
    MPI_Datatype column;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int sent[2] = {rank, 7}, got[3] = {-1, -1, -1};
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Type_vector(2, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(got, 1, column, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, &requests[0]);
    MPI_Issend(sent, 2, MPI_INT, size - 1 - after, 3, reversed, &requests[1]);
    MPI_Type_free(&column);
    MPI_Comm_free(&reversed);
    MPI_Comm_dup(WORLD, &other);
    MPI_Comm_free(&other);
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[0].MPI_SOURCE == size - 1 - before && statuses[0].MPI_TAG == 3);
    CHECK(got[0] == before && got[1] == -1 && got[2] == 7);
}

static void started_after_free(void) {
    MPI_Comm reversed;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int got = -1;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Recv_init(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, reversed, &requests[0]);
    MPI_Send_init(&rank, 1, MPI_INT, size - 1 - after, 0, reversed, &requests[1]);
    MPI_Comm_free(&reversed);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, statuses);
    CHECK(got == before && statuses[0].MPI_SOURCE == size - 1 - before);
    for (int index = 0; index < 2; index++) MPI_Request_free(&requests[index]);
}

static void freed_request(void) {
    enum { COUNT = 1 << 18 };
    static int sent[COUNT], got[COUNT];
    MPI_Request request;
    sent[COUNT - 1] = rank;
    MPI_Isend(sent, COUNT, MPI_INT, after, 0, WORLD, &request);
    request = MPI_Request_fromint(MPI_Request_toint(request));
    MPI_Request_free(&request);
    MPI_Recv(got, COUNT, MPI_INT, before, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(request == MPI_REQUEST_NULL && got[COUNT - 1] == before);
}

/* A send that waits for a receive is cancelled, and no part of its message arrives. */
static void cancelled_sends(void) {
    static char large[1 << 22];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int flag;
    MPI_Issend(large, 1, MPI_CHAR, after, 6, WORLD, &requests[0]);
    MPI_Isend(large, sizeof large, MPI_CHAR, after, 6, WORLD, &requests[1]);
    MPI_Ssend_init(large, 1000, MPI_CHAR, after, 6, WORLD, &requests[2]);
    MPI_Start(&requests[2]);
    for (int index = 0; index < 3; index++) MPI_Cancel(&requests[index]);
    MPI_Waitall(3, requests, statuses);
    for (int index = 0; index < 3; index++) CHECK(MPI_Test_cancelled(&statuses[index], &flag) == 0 && flag);
    MPI_Barrier(WORLD);
    MPI_Iprobe(before, 6, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);

    /* To this rank itself, the outcome is known at once. */
    MPI_Issend(large, 1, MPI_CHAR, 0, 6, MPI_COMM_SELF, requests);
    MPI_Cancel(requests);
    MPI_Test(requests, &flag, statuses);
    CHECK(flag && MPI_Test_cancelled(statuses, &flag) == 0 && flag);

    /* One that has matched goes on. */
    MPI_Irecv(large + 1000, 1000, MPI_CHAR, before, 6, WORLD, &requests[1]);
    MPI_Barrier(WORLD);
    MPI_Start(&requests[2]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Cancel(&requests[2]);
    MPI_Wait(&requests[2], statuses);
    CHECK(MPI_Test_cancelled(statuses, &flag) == 0 && !flag);
    MPI_Request_free(&requests[2]);
}

/* One wait takes every kind of request, and gives each status its place. */
static void mixed_wait(void) {
    MPI_Request requests[5] = {MPI_REQUEST_NULL};
    MPI_Status statuses[5];
    int got = -1, sum;
    MPI_Recv_init(&got, 1, MPI_INT, before, 1, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 1, WORLD, &requests[2]);
    MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[3]);
    MPI_Isend(&rank, 1, MPI_INT, after, 1, WORLD, &requests[4]);
    MPI_Waitall(5, requests, statuses);
    CHECK(got == before && sum == size * size);
    CHECK(statuses[0].MPI_SOURCE == MPI_ANY_SOURCE && statuses[1].MPI_SOURCE == before);
    CHECK(statuses[2].MPI_SOURCE == MPI_PROC_NULL && count_of(&statuses[2], MPI_INT) == 0);
    for (int index = 0; index < 5; index++) CHECK((requests[index] == MPI_REQUEST_NULL) == (index != 1));
    MPI_Waitany(5, requests, &got, MPI_STATUS_IGNORE);
    CHECK(got == MPI_UNDEFINED);
    MPI_Request_free(&requests[1]);
}

/* Absolute addresses, and a message that ends within an element. */
static void partial_structure(void) {
    static short small;
    static double large[2];
    MPI_Aint places[2];
    MPI_Datatype type;
    MPI_Status status;
    char bytes[sizeof small + sizeof *large] = {5};
    int elements;
    MPI_Get_address(&small, &places[0]);
    MPI_Get_address(large, &places[1]);
    MPI_Type_create_struct(2, (int[]){1, 2}, places, (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(bytes, sizeof bytes, MPI_PACKED, after, 0, MPI_BOTTOM, 1, type, before, 0, WORLD, &status);
    MPI_Get_elements(&status, type, &elements);
    CHECK(small == 5 && elements == 2 && count_of(&status, type) == MPI_UNDEFINED);
    MPI_Type_free(&type);
}

static void external32(void) {
    const unsigned char wanted[20] = {0xff, 0xff, 0xff, 0xfe, 0x3f, 0xff, 0x80};
    struct both { long whole; long double real; } value = {-2, 1.5L}, back;
    unsigned char bytes[20];
    MPI_Aint written = 0, read = 0, places[] = {0, offsetof(struct both, real)};
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, places, (MPI_Datatype[]){MPI_LONG, MPI_LONG_DOUBLE}, &type);
    MPI_Type_commit(&type);
    MPI_Pack_external("external32", &value, 1, type, bytes, sizeof bytes, &written);
    MPI_Unpack_external("external32", bytes, sizeof bytes, &read, &back, 1, type);
    CHECK(written == 20 && memcmp(bytes, wanted, 20) == 0 && back.whole == -2 && back.real == 1.5L);
    MPI_Type_free(&type);
}

/* Appends digits, which does not commute. Each element is a number and the power of ten above it. */
static void append(void *left, void *right, int *len, MPI_Datatype *type) {
    int bytes, (*high)[2] = left, (*low)[2] = right;
    MPI_Type_size(*type, &bytes);
    CHECK(bytes == sizeof *high && *len == 1);
    low[0][0] += high[0][0] * low[0][1];
    low[0][1] *= high[0][1];
}

static void reductions(void) {
    struct { long double value; int index; } least = {rank == size - 1 ? 1 : 1 + 0x1p-60L, rank};
    int digits[2] = {rank + 1, 10}, wanted = 0;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request request;
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_LONG_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(least.value == 1 && least.index == size - 1);

    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(append, 0, &op);
    MPI_Iallreduce(MPI_IN_PLACE, digits, 1, type, op, WORLD, &request);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int digit = 1; digit <= size; digit++) wanted = wanted * 10 + digit;
    CHECK(digits[0] == wanted);
}

/* Assigns whole structures, padding included, as a compiler may with aligned moves. */
struct located { long double value; int index; };
static void keep_least(void *left, void *right, int *len, MPI_Datatype *type) {
    struct located *given = left, *kept = right;
    CHECK(*type == MPI_LONG_DOUBLE_INT && ((uintptr_t)left | (uintptr_t)right) % _Alignof(struct located) == 0);
    for (int index = 0; index < *len; index++)
        if (given[index].value < kept[index].value) memcpy(&kept[index], &given[index], sizeof *kept);
}

static void one_padded_element(void) {
    struct located least = {rank + 0.1L, rank};
    MPI_Op op;
    MPI_Op_create(keep_least, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_LONG_DOUBLE_INT, op, WORLD);
    CHECK(least.value == 0.1L && least.index == 0);
    MPI_Op_free(&op);
}

/* Only the calls that set up persistent collectives have to be in the same order on every rank. */
static void persistent_in_any_order(void) {
    int given[2], sums[2];
    MPI_Request requests[2];
    for (int index = 0; index < 2; index++)
        MPI_Allreduce_init(&given[index], &sums[index], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[index]);
    for (int round = 1; round <= 3; round++) {
        given[0] = round, given[1] = 100 * round;
        MPI_Start(&requests[rank % 2]);
        MPI_Start(&requests[1 - rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(sums[0] == size * round && sums[1] == 100 * size * round);
    }
    for (int index = 0; index < 2; index++) MPI_Request_free(&requests[index]);
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)value, (void)state;
    return MPI_Comm_free_keyval(&key);
}

/* A freed key lasts as long as any attribute has it, and no longer. */
static void key_in_use(void) {
    MPI_Comm comms[2];
    void *value;
    int key, found;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_own_key, &key, NULL);
    for (int index = 0; index < 2; index++) {
        MPI_Comm_dup(MPI_COMM_SELF, &comms[index]);
        MPI_Comm_set_attr(comms[index], key, NULL);
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    CHECK(!found);
    MPI_Comm_set_errhandler(comms[1], MPI_ERRORS_RETURN);
    CHECK(MPI_Comm_delete_attr(comms[1], key) == MPI_SUCCESS);
    CHECK(MPI_Comm_set_attr(comms[1], key, NULL) == MPI_ERR_KEYVAL);
    MPI_Comm_free(&comms[1]);
}

/* The count and the datatype beside MPI_IN_PLACE mean nothing, before there is a board and after. */
static void in_place_with_ignored_arguments(void) {
    int parts[64];
    for (int round = 0; round < 40; round++) {
        parts[rank] = round + rank;
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, parts, 1, MPI_INT, WORLD);
        for (int other = 0; other < size; other++) CHECK(parts[other] == round + other);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, parts, 1, MPI_INT, WORLD);
        for (int other = 0; other < size; other++) CHECK(parts[other] == round + rank);
        MPI_Gather(rank ? parts : MPI_IN_PLACE, rank > 0, MPI_INT, parts, 1, MPI_INT, 0, WORLD);
        int own = round;
        MPI_Scatter(parts, 1, MPI_INT, rank ? &own : MPI_IN_PLACE, rank > 0, MPI_INT, 0, WORLD);
        CHECK(own == round + rank);
    }
}

/* With one or two ranks the same neighbour is on both sides, and the two messages must not swap. */
static void periodic_neighbours(void) {
    MPI_Comm ring;
    int sent[2] = {-rank - 1, rank + 1}, got[2];
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Neighbor_alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, ring);
    CHECK(got[0] == before + 1 && got[1] == -after - 1);
    MPI_Comm_free(&ring);
}

static int query(void *state, MPI_Status *status) { return MPI_Status_set_elements(status, MPI_INT, *(int *)state); }
static int release(void *state) { return *(int *)state = MPI_SUCCESS; }

static void *complete_later(void *request) {
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

static void completed_by_another_thread(void) {
    MPI_Request request, copy;
    MPI_Status status;
    pthread_t thread;
    int state = 3;
    MPI_Grequest_start(query, release, NULL, &state, &request);
    copy = request;
    pthread_create(&thread, NULL, complete_later, &copy);
    MPI_Wait(&request, &status);
    pthread_join(thread, NULL);
    CHECK(count_of(&status, MPI_INT) == 3 && state == 0);
}

/* Threads make and free handles while they exchange messages through them. */
static void *churn(void *parent) {
    for (int round = 0; round < 200; round++) {
        MPI_Comm comm;
        MPI_Datatype type;
        int number = rank + round;
        MPI_Comm_dup(*(MPI_Comm *)parent, &comm);
        MPI_Type_dup(MPI_INT, &type);
        MPI_Sendrecv_replace(&number, 1, type, after, 0, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        CHECK(number == before + round);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void threads(void) {
    MPI_Comm parents[3];
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) MPI_Comm_dup(WORLD, &parents[index]);
    for (int index = 0; index < 3; index++) pthread_create(&threads[index], NULL, churn, &parents[index]);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
}

static void many_handles(void) {
    enum { COUNT = 100000 };
    static MPI_Datatype types[COUNT];
    for (int index = 0; index < COUNT; index++) MPI_Type_contiguous(index, MPI_BYTE, &types[index]);
    for (int index = 0, bytes; index < COUNT; index++) {
        MPI_Type_size(MPI_Type_fromint(MPI_Type_toint(types[index])), &bytes);
        CHECK(bytes == index);
        MPI_Type_free(&types[index]);
    }
}

/* Each type is made from the one before, which is then freed. */
static void long_chains(void) {
    enum { WRAPPED = 100000, APPENDED = 1000 };
    static int spread[4 * APPENDED], packed[APPENDED];
    MPI_Datatype chain, longer;
    MPI_Type_dup(MPI_INT, &chain);
    for (int index = 1; index < APPENDED; index++) {
        MPI_Aint place = 4 * index + index % 2;
        spread[place] = index;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, place * sizeof(int)}, (MPI_Datatype[]){chain, MPI_INT}, &longer);
        MPI_Type_free(&chain);
        chain = longer;
    }
    for (int index = 0; index < WRAPPED; index++, chain = longer) {
        MPI_Type_dup(chain, &longer);
        MPI_Type_free(&chain);
    }
    MPI_Type_commit(&chain);
    MPI_Sendrecv(spread, 1, chain, after, 0, packed, APPENDED, MPI_INT, before, 0, WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < APPENDED; index++) CHECK(packed[index] == index);
    MPI_Type_free(&chain);
}

static void empty_buffer_of_no_type(void) {
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, after, 4, NULL, 0, MPI_DATATYPE_NULL, before, 4, WORLD, &status);
    CHECK(status.MPI_SOURCE == before && count_of(&status, MPI_INT) == 0);
}

static void first_names(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int len;
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &len);
    CHECK(strcmp(name, "MPI_C_COMPLEX") == 0);
}

static int ranks_before_init(void) {
    MPI_Info info;
    char value[16] = "";
    int room = sizeof value, found;
    MPI_Info_create_env(0, NULL, &info);
    MPI_Info_get_string(info, "maxprocs", &room, value, &found);
    MPI_Info_free(&info);
    return atoi(value);
}

static void older_conversions(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Fint number = MPI_Comm_c2f(comm);
    CHECK(MPI_Comm_f2c(number) == comm && PMPI_Type_f2c(PMPI_Type_c2f(MPI_INT)) == MPI_INT);
    MPI_Comm_free(&comm);
}

static void removed_by_mpi_3(void) {
    MPI_Datatype type;
    MPI_Aint lb, ub, extent;
    MPI_Type_hindexed(2, (int[]){1, 1}, (MPI_Aint[]){4, 20}, MPI_INT, &type);
    MPI_Type_lb(type, &lb);
    MPI_Type_ub(type, &ub);
    MPI_Type_extent(type, &extent);
    CHECK(lb == 4 && ub == 24 && extent == 20);
    MPI_Type_free(&type);
}

static int at_finalize(MPI_Comm comm, int key, void *flag, void *state) {
    (void)comm, (void)key, (void)state;
    *(int *)flag = 1;
    return MPI_Barrier(WORLD);
}

int main(void) {
    int key, cleaned_up = 0, announced = ranks_before_init();
    start(MPI_THREAD_MULTIPLE);
    CHECK(announced == size);
    started_after_free();
    freed_while_pending();
    freed_request();
    cancelled_sends();
    mixed_wait();
    partial_structure();
    external32();
    reductions();
    one_padded_element();
    persistent_in_any_order();
    key_in_use();
    in_place_with_ignored_arguments();
    periodic_neighbours();
    completed_by_another_thread();
    threads();
    many_handles();
    long_chains();
    empty_buffer_of_no_type();
    first_names();
    older_conversions();
    removed_by_mpi_3();
    MPI_Keyval_create(MPI_NULL_COPY_FN, at_finalize, &key, NULL);
    MPI_Attr_put(MPI_COMM_SELF, key, &cleaned_up);
    MPI_Keyval_free(&key);
    MPI_Finalize();
    return !cleaned_up;
}
