// The route read. Which port a stage takes depends on two roots only, so it is a table look-up.
#pragma once
#include "model.cuh"

struct Route {
  int position;  // in the row
  int frame;     // to apply to that token's block
};

INLINE Route follow_route(const Geometry& geometry, const Model& model, const Edit& edit, int length,
                          int block, int last_root) {
  int slot = block * model.stages;
  int probe = geometry.act[read_value(model, edit, slot)][last_root];
  int here = geometry.first_port[geometry.frontier_size[length]][probe];
  int total = geometry.carry[0][here];

  int position = geometry.frontier[length][here];
  int width = geometry.frontier[length][here + 1] - position;
  while (width > 1) {
    width = third(width);
    probe = geometry.act[read_value(model, edit, ++slot)][last_root];
    int port = geometry.next_port[here][probe];
    int there = geometry.branch[here][port];
    total = geometry.compose[geometry.carry[here][there]][total];
    here = there;
    position += port * width;
  }
  return {position, total};
}
