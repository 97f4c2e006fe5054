/* Hangs three ranks in the way that its argument names. */
#include "check.h"

int main(int argc, char **argv) {
#define ASKED(name) (argc > 1 && strcmp(argv[1], name) == 0)
    static char large[1 << 20];
    int number = 0;
    MPI_Comm rows;
    MPI_Request request;
    start(MPI_THREAD_FUNNELED);
    MPI_Comm_dup(WORLD, &rows);
    MPI_Comm_set_name(rows, "rows");
    if (ASKED("cycle")) {
        MPI_Irecv(&number, 1, MPI_INT, (rank + 1) % size, 7, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (ASKED("large") && rank < 2) MPI_Send(large, sizeof large, MPI_CHAR, 1 - rank, 3, WORLD);
    if (ASKED("tag") && rank == 1) MPI_Send(&number, 1, MPI_INT, 0, 8, WORLD);
    if (ASKED("communicator") && rank == 1) MPI_Send(&number, 1, MPI_INT, 0, 7, rows);
    if ((ASKED("tag") || ASKED("communicator") || ASKED("finalized")) && rank == 0)
        MPI_Recv(&number, 1, MPI_INT, 1, 7, WORLD, MPI_STATUS_IGNORE);
    if (ASKED("barrier") && rank < 2) MPI_Barrier(WORLD);
    if (ASKED("barrier")) MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Finalize();
    return 0;
}
