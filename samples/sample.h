#define KERNEL __attribute__((amdgpu_kernel))

// filters.c
float median(const float *window);
extern float (*curves[2])(float value, const float *parameters);

// tree.c
struct node {
  float value;
  int first_child, children;
};
float sum_of(const struct node *nodes, int index);
float product_of(const struct node *nodes, int index);
