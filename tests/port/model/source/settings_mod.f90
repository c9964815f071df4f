module settings_mod
  use constants_mod, only: r_def
  implicit none
  real(r_def) :: limit = 1.0e6_r_def
  real(r_def), allocatable :: profile(:)
end module
