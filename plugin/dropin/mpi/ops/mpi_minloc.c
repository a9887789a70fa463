/* MPI_MINLOC on Fortran's pairs, whose index is a float too. Ties and NaN are as in argmin. */
typedef struct {
    T value, index;
} in_t;

REDOP_FN in_t combine(in_t a, in_t b) {
    bool a_wins = (a.value < b.value) | ((b.value != b.value) & (a.value == a.value));
    bool b_wins = (b.value < a.value) | ((a.value != a.value) & (b.value == b.value));
    return b_wins || (!a_wins && b.index < a.index) ? b : a;
}
