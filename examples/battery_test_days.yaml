# Days that neither training nor the choice of the best checkpoint has seen.
data:
  init_args:
    eval_scenarios: [
      {day: 330}, {day: 331}, {day: 332}, {day: 333}, {day: 334},
      {day: 335}, {day: 336}, {day: 337}, {day: 338}, {day: 339},
      {day: 340}, {day: 341}, {day: 342}, {day: 343}, {day: 344},
      {day: 345}, {day: 346}, {day: 347}, {day: 348}, {day: 349},
      {day: 350}, {day: 351}, {day: 352}, {day: 353}, {day: 354},
      {day: 355}, {day: 356}, {day: 357}, {day: 358}, {day: 359},
    ]
