#define NX 26
#define NY 17
#define STEPS 12
