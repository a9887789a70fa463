T prepare(T x) { return abs(x); }
T combine(T a, T b) { return a + b; }
