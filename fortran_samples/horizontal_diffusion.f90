! Fourth-order horizontal diffusion with a flux limiter, after the COSMO weather model:
! a chain of three stencils through temporaries.
! launches: 1
program horizontal_diffusion
  implicit none
  integer, parameter :: ie = 10, je = 8, ke = 12, steps = 4
  real :: s(ie, je, ke), coefficient(ie, je, ke), cos_latitude(je)
  integer :: i, j, k, step

  do concurrent (i = 1:ie, j = 1:je, k = 1:ke)
    s(i, j, k) = sin(1.3 * i * i + 0.7 * j + 2.1 * k) + 0.5 * cos(0.9 * i * j + k)
    coefficient(i, j, k) = 0.02 + 0.001 * mod(i + 3 * j + k, 7)
  end do
  cos_latitude = [(cos(0.5 + 0.03 * j), j = 1, je)]

  do step = 1, steps
    call diffuse(s, coefficient)
  end do

  print '(10es15.6)', s

contains

  subroutine diffuse(field, mask)
    real, intent(inout) :: field(ie, je, ke)
    real, intent(in) :: mask(ie, je, ke)
    real :: lap(ie, je, ke), flx(ie, je, ke), fly(ie, je, ke)
    integer :: i, j, k

    do k = 1, ke
      do j = 2, je - 1
        do i = 2, ie - 1
          lap(i, j, k) = field(i+1, j, k) + field(i-1, j, k) - 2 * field(i, j, k) & ! hot
              + cos_latitude(j) * (field(i, j+1, k) + field(i, j-1, k) - 2 * field(i, j, k))
        end do
      end do
      do j = 2, je - 2
        do i = 2, ie - 2
          flx(i, j, k) = lap(i+1, j, k) - lap(i, j, k) ! hot
          if (flx(i, j, k) * (field(i+1, j, k) - field(i, j, k)) > 0) flx(i, j, k) = 0 ! hot
          fly(i, j, k) = cos_latitude(j) * (lap(i, j+1, k) - lap(i, j, k)) ! hot
          if (fly(i, j, k) * (field(i, j+1, k) - field(i, j, k)) > 0) fly(i, j, k) = 0 ! hot
        end do
      end do
      do j = 3, je - 2
        do i = 3, ie - 2
          field(i, j, k) = field(i, j, k) & ! hot
              - mask(i, j, k) * (flx(i, j, k) - flx(i-1, j, k) + fly(i, j, k) - fly(i, j-1, k))
        end do
      end do
    end do
  end subroutine diffuse

end program horizontal_diffusion
