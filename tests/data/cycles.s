; Each `; = N` is the value that the symbol must get.
.set even.num_vgpr, max(10, odd.num_vgpr, leaf.num_vgpr)        ; = 70
.equ odd.num_vgpr, max(20, even.num_vgpr)                       ; = 70
leaf.num_vgpr = 70                                              ; = 70
.set "light one.num_vgpr", max(16, "light one.num_vgpr")        ; = 16
.set .Lhalf.num_vgpr, even.num_vgpr/2 + 1 & 3                   ; = 36

.set grow.num_vgpr, max(4, shrink.num_vgpr*2)                   ; = 100
.set shrink.num_vgpr, max(6, grow.num_vgpr)                     ; = 100
.set above.num_vgpr, max(2, grow.num_vgpr)                      ; = 100
.set heavy.num_vgpr, 100                                        ; = 100

.set even.uses_vcc, or(0, odd.uses_vcc)                         ; = 1
.set odd.uses_vcc, or(1, even.uses_vcc)                         ; = 1
.set even.has_recursion, 0                                      ; = 1

.set even.private_seg_size, 16+max(odd.private_seg_size, leaf.private_seg_size) ; = 548
.set odd.private_seg_size, 32+max(even.private_seg_size)        ; = 548
.set leaf.private_seg_size, 500                                 ; = 500
.set top.private_seg_size, 4+max(odd.private_seg_size)          ; = 552
