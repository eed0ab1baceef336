/* Fits a Rician distribution to samples by gradient descent, with no Python.
 *
 *   python examples/c/export.py
 *   cc -I. examples/c/fit.c -L. -lrician -Wl,-rpath,'$ORIGIN' -o fit
 *   ./fit
 */
#include <stdio.h>

#include "rician.h"

int main(void) {
  const float x[] = {1.25f, 3.5f, 2.75f, 4.0f, 1.75f, 2.5f, 3.25f, 5.0f};
  double nu = 2, sigma = 1;
  float loss, by_nu, by_sigma;
  for (int step = 0; step < 100; ++step) {
    int status = rician_nll_float32(x, nu, sigma, &loss, &by_nu, &by_sigma, sizeof x / sizeof x[0]);
    if (status != RICIAN_STATUS_OK) {
      fprintf(stderr, "%s\n", rician_status_message(status));
      return 1;
    }
    nu -= 0.5 * by_nu;
    sigma -= 0.5 * by_sigma;
  }
  printf("nu %.6f\nsigma %.6f\nloss %.6f\n", nu, sigma, loss);
  return 0;
}
