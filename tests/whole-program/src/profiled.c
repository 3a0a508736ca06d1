/* Built with -pg, so each function calls mcount while its arguments are still in registers. */

#include <stdarg.h>

__attribute__((noinline)) long integers(long a, long b, long c, long d, long e, long f)
{
    return ((((a * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + f;
}

__attribute__((noinline)) double reals(double a, double b, double c, double d, double e, double f,
                                       double g, double h)
{
    return ((((((a * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + f) * 10 + g) * 10 + h;
}

/* The number of vector arguments comes in al. */
__attribute__((noinline)) double variadic(int count, ...)
{
    va_list list;
    double sum = 0;
    va_start(list, count);
    while (count--)
        sum = sum * 10 + va_arg(list, double);
    va_end(list);
    return sum;
}

void from_c(double one, double results[3])
{
    results[0] = integers(one, one + 1, one + 2, one + 3, one + 4, one + 5);
    results[1] = reals(one, one + 1, one + 2, one + 3, one + 4, one + 5, one + 6, one + 7);
    results[2] = variadic(3, one, one + 1, one + 2);
}
