/* Passes a number around a ring and says which library did it. It is also valid C++. */
#include "check.h"

int main(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int len, got, sum;
    MPI_Request request;
    start(MPI_THREAD_SINGLE);
    MPI_Irecv(&got, 1, MPI_INT, before, 0, WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, after, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(got == before);
    MPI_Sendrecv_replace(&got, 1, MPI_INT, before, 1, after, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&got, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Get_library_version(library, &len);
    if (rank == 0) printf("%.5s: the ranks add up to %d\n", library, sum);
    return MPI_Finalize();
}
