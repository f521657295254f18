env: {id: CartPole-v1}
network: {hidden: [4]}
memory: {capacity: 100, warmup: 4}
learner: {batch_size: 2}
run: {steps: 32, compile: false, device: cpu}
eval: {episodes: 1, max_steps: 20}
tune: {sampler: random, space: {learner.gamma: {low: 0.1, high: 0.9}}}
