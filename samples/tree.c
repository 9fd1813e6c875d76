// An expression tree whose levels are sums and products in turn.
#include "sample.h"

__attribute__((noinline)) float sum_of(const struct node *nodes, int index) {
  float result = nodes[index].value;
  for (int i = 0; i < nodes[index].children; i++)
    result += product_of(nodes, nodes[index].first_child + i);
  return result;
}

__attribute__((noinline)) float product_of(const struct node *nodes, int index) {
  float result = nodes[index].value;
  for (int i = 0; i < nodes[index].children; i++)
    result *= sum_of(nodes, nodes[index].first_child + i);
  return result;
}
