"""The image model's convolutions and pools on the CPU, fused and in fp32."""
